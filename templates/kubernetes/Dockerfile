# Builds an image with ondatra-sched and one project. Run it in the project's folder.
FROM python:3.12-slim

# The project's wheels/ folder holds one wheel of ondatra-sched. requirements.txt is optional.
RUN --mount=target=/context \
    pip install --no-cache-dir "$(ls /context/wheels/ondatra_sched-*.whl)[all]" tzdata \
    && if [ -f /context/requirements.txt ]; then pip install --no-cache-dir -r /context/requirements.txt; fi

# The CronJob runs the project that it finds in the working directory.
WORKDIR /project
COPY --chown=10001:10001 . .

# Secrets and tables never belong in an image, so the build stops if the ignore file was not applied.
RUN test ! -e .env && test ! -e .ondatra

USER 10001:10001
ENTRYPOINT ["ondatrasql"]
