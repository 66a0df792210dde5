FROM python:3.13-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/memoryhub \
    && /opt/memoryhub/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.13-slim
RUN useradd --create-home --uid 1000 memoryhub
COPY --from=build /opt/memoryhub /opt/memoryhub
ENV PATH=/opt/memoryhub/bin:$PATH
USER memoryhub
WORKDIR /home/memoryhub
EXPOSE 8000
ENTRYPOINT ["memoryhub"]
CMD ["web", "--host", "0.0.0.0"]
