# From the root of the repository: docker build -f deploy/Dockerfile -t localhost/kube-auth-bridge:0.3.0 .
FROM node:24-bookworm-slim AS build
WORKDIR /build
COPY package.json package-lock.json .npmrc tsconfig.json ./
RUN npm ci --ignore-scripts
COPY gen gen
COPY scripts scripts
COPY src src
RUN npm run build
RUN npm prune --omit=dev --ignore-scripts

FROM node:24-bookworm-slim
WORKDIR /app
COPY --from=build /build/node_modules node_modules
COPY --from=build /build/dist dist
COPY package.json LICENSE ./
COPY proto proto
COPY schemas schemas
COPY examples examples
COPY deploy/base deploy/base
USER 65532:65532
ENTRYPOINT ["node", "/app/dist/src/cli/main.js"]
CMD ["serve", "--config", "/etc/kubernetes/kube-auth-bridge/bridge.yaml"]
