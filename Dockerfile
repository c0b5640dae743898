# Any base with Python 3.11 or later, and pip, as `python`.
ARG BASE=python:3.13.14-slim-trixie@sha256:6771159cd4fa5d9bba1258caf0b82e6b73458c694d178ad97c5e925c2d0e1a91

FROM ${BASE} AS build
ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /src
COPY requirements.lock rubric.lock ./
RUN python -m venv --without-pip /opt/safety-gate \
 && python -m pip --python /opt/safety-gate/bin/python install --no-cache-dir --no-compile \
      --no-deps --only-binary :all: --require-hashes -r requirements.lock -r rubric.lock
COPY pyproject.toml README.md LICENSE ./
COPY gate gate
COPY rubric rubric
COPY cohort cohort
# With no index, the install fails if the lock has fallen behind pyproject.toml.
# The bytecode is unchecked because layers do not always keep a file's time.
RUN python -m pip wheel --no-cache-dir --no-deps --wheel-dir dist . \
 && python -m pip --python /opt/safety-gate/bin/python install --no-cache-dir --no-compile --no-index dist/*.whl \
 && /opt/safety-gate/bin/python -m compileall -q -f -j 0 --invalidation-mode unchecked-hash /opt/safety-gate/lib

FROM ${BASE}
LABEL org.opencontainers.image.title="safety-gate" \
      org.opencontainers.image.description="Fails the build when a model gets less safe, in any of eleven languages" \
      org.opencontainers.image.licenses="MIT"
COPY --from=build /opt/safety-gate /opt/safety-gate
# The official image ships its standard library without bytecode. One start compiles the part that is used.
RUN python -m pip uninstall --yes --quiet --root-user-action ignore pip setuptools wheel \
 && rm -rf "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')/ensurepip" \
 && /opt/safety-gate/bin/python -I -c "import gate.cli, gate.ci.action"
ENV PATH=/opt/safety-gate/bin:${PATH}
WORKDIR /work

# No USER: a runner's workspace is open to root alone. Output files are handed to its owner.
# No shell: sh drops variables such as INPUT_API-KEY. -I: a `gate/` in the workspace is never imported.
# GitLab runs its script in a shell, so its jobs clear this with `entrypoint: [""]`.
ENTRYPOINT ["/opt/safety-gate/bin/python", "-I", "-u", "-m", "gate"]
CMD ["action"]
