"""systemd user timers."""
