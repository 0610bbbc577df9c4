# From the repository's root: docker build -f deploy/Dockerfile -t sketchd .
FROM node:24-slim AS build
WORKDIR /src
COPY . .
RUN npm ci --ignore-scripts && npm run build
# The workspace packages are in the bundle. Native modules come prebuilt, so none needs its install script.
RUN rm -rf node_modules && npm ci --omit=dev --workspaces=false --ignore-scripts

FROM node:24-slim
WORKDIR /app
COPY --from=build /src/package.json /src/LICENSE ./
COPY --from=build /src/node_modules node_modules
COPY --from=build /src/services/cli/dist dist
RUN ln -s /app/dist/sketchd.js /usr/local/bin/sketchd && install -d -o 1000 -g 1000 /data
# sketchd refuses this host unless its configuration has `auth`.
ENV NODE_ENV=production SKETCHD_HOST=0.0.0.0 SKETCHD_DATA_DIR=/data
# The user is numeric, so that Kubernetes can verify that it isn't root.
USER 1000:1000
EXPOSE 7480
ENTRYPOINT ["sketchd"]
CMD ["--help"]
