"""Works out a model's change from the changes of its inputs."""
