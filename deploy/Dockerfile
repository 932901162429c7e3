# One image for every service, the console and the command. Build it from the repository's root:
#   docker build --file deploy/Dockerfile --tag hardbank:0.4.0 .
FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir "uv>=0.9"
ENV UV_PROJECT_ENVIRONMENT=/opt/hardbank/venv UV_PYTHON_DOWNLOADS=never UV_NO_CACHE=1 HF_HOME=/opt/hardbank/models
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-install-project
COPY . .
RUN uv sync --frozen --no-dev --no-editable
# With the embedding model inside, a container downloads nothing and its disk can be read-only.
RUN /opt/hardbank/venv/bin/python -c "from hardbank.services.materials.encoder import Encoder; Encoder.load()" \
    && cp deploy/ready.py /opt/hardbank/ \
    && chmod -R a+rX /opt/hardbank

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp hardbank \
    && install --directory --owner hardbank --group hardbank /var/lib/hardbank/media
COPY --from=build /opt/hardbank /opt/hardbank
ENV PATH=/opt/hardbank/venv/bin:$PATH HF_HOME=/opt/hardbank/models HARDBANK_HOME=/tmp/home
USER 10001:10001
WORKDIR /tmp
EXPOSE 7870 7880 9470
ENTRYPOINT ["hardbank"]
CMD ["--help"]
