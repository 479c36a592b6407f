FROM python:{python_version}-slim AS base
# The sandbox needs bubblewrap. Repositories, and dependencies from a git URL, need git.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap git \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /app

FROM base AS dependencies
RUN pip install --no-cache-dir uv
{copy_source}COPY pyproject.toml uv.lock* ./
RUN UV_PROJECT_ENVIRONMENT=/opt/venv uv sync --no-dev --compile-bytecode

FROM base
RUN useradd --create-home --uid 1000 sidethread && install -d -o sidethread -m 700 /data
COPY --from=dependencies /opt/venv /opt/venv
COPY --chown=sidethread . .
USER sidethread
ENV PATH=/opt/venv/bin:$PATH DATA_DIR=/data
CMD ["sidethread", "run"]
