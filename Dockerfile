# Any image with Python 3.14 or newer and its venv module will do as the base.
ARG BASE_IMAGE=docker.io/library/python:3.14-slim

# The dependencies as a file of their own, so that only a change in them installs them again.
FROM ${BASE_IMAGE} AS requirements
COPY pyproject.toml /
RUN python3 -c "import tomllib; project = tomllib.load(open('/pyproject.toml', 'rb'))['project']; \
print(*project['dependencies'], sep='\n')" > /requirements.txt

FROM ${BASE_IMAGE} AS dependencies
# TORCH=cpu takes PyTorch without CUDA. Nothing else comes from its index.
ARG TORCH
ARG TORCH_INDEX=https://download.pytorch.org/whl
# For a package mirror.
ARG PIP_INDEX_URL
ARG PIP_EXTRA_INDEX_URL
ARG PIP_FIND_LINKS
ARG PIP_CERT
ENV PATH=/opt/fedloom/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin PIP_NO_CACHE_DIR=1
COPY --from=requirements /requirements.txt /opt/fedloom/
COPY constraints.txt /opt/fedloom/
# MLflow needs boto3 where its server hands out S3 addresses for artifacts.
RUN python3 -m venv /opt/fedloom \
    && export PIP_CONSTRAINT=/opt/fedloom/constraints.txt \
    && if [ -n "$TORCH" ]; then pip install --no-deps --index-url "$TORCH_INDEX/$TORCH" torch; fi \
    && pip install -r /opt/fedloom/requirements.txt boto3 setuptools

FROM dependencies
COPY . /tmp/source
RUN pip install --no-deps --no-build-isolation /tmp/source && rm -r /tmp/source
# The data of examples/kubeflow/demo.yaml.
RUN python3 -c "import pathlib, fedloom.cli.demo as demo; demo.write_sites(pathlib.Path('/opt/fedloom/demo'))"

# /tmp is the one place written to, so the root can be read-only, and any user id will do.
ENV HOME=/tmp USER=fedloom PYTHONUNBUFFERED=1 MLFLOW_DISABLE_TELEMETRY=true GIT_PYTHON_REFRESH=quiet
WORKDIR /tmp
USER 10001:10001
CMD ["fedloom", "--help"]
