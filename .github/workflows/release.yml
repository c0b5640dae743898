# The tag v1.2.3 publishes the image as 1.2.3, 1.2 and 1, and then moves the tag v1, which workflows use.
# Set the repository variable IMAGE_REGISTRY to the host of your GitHub's container registry.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

concurrency:
  group: release

jobs:
  image:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: .ci/run
      - name: Build the image
        run: |
          docker build --tag safety-gate \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.version=${GITHUB_REF_NAME#v}" .
      - name: Check that the tag is the version
        run: test "$(docker run --rm safety-gate --version)" = "safety-gate, version ${GITHUB_REF_NAME#v}"
      - name: Publish it
        env:
          IMAGE_REGISTRY: ${{ vars.IMAGE_REGISTRY }}
          TOKEN: ${{ github.token }}
        run: |
          image="${IMAGE_REGISTRY:?Set this repository variable.}/${GITHUB_REPOSITORY,,}"
          version="${GITHUB_REF_NAME#v}"
          docker login "$IMAGE_REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          for tag in "$version" "${version%.*}" "${version%%.*}"; do
            docker tag safety-gate "$image:$tag"
            docker push "$image:$tag"
          done

  major-tag:
    needs: image
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - name: Move the major tag
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          major="${GITHUB_REF_NAME%%.*}"
          refs="repos/$GITHUB_REPOSITORY/git/refs"
          gh api --method PATCH "$refs/tags/$major" --raw-field sha="$GITHUB_SHA" --field force=true ||
            gh api "$refs" --raw-field ref="refs/tags/$major" --raw-field sha="$GITHUB_SHA"
