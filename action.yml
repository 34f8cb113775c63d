name: gpustore
description: Install a locked GPU toolchain, and activate it for the later steps of the job
inputs:
  profile:
    description: The profile in gpustore.toml; by default the one that commands use
    default: ""
  working-directory:
    description: The folder that holds gpustore.toml and gpustore.lock
    default: .
  sealed:
    description: Also install what `gpustore build` needs, so that it is cached too
    default: "false"
runs:
  using: composite
  steps:
    - id: source
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        echo "digest=$(find Cargo.* build.rs embedded manifests src -type f | sort | xargs sha256sum | sha256sum | cut -c 1-32)" >> "$GITHUB_OUTPUT"
        echo "$RUNNER_TEMP/gpustore/bin" >> "$GITHUB_PATH"
        echo "GPUSTORE_HOME=$RUNNER_TEMP/gpustore-store" >> "$GITHUB_ENV"
    - id: binary
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/gpustore
        key: gpustore-binary-${{ runner.arch }}-${{ steps.source.outputs.digest }}
    - if: steps.binary.outputs.cache-hit != 'true'
      shell: bash
      run: cargo install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/gpustore"
    - uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/gpustore-store
        key: gpustore-store-${{ runner.arch }}-${{ inputs.profile }}-${{ inputs.sealed }}-${{ hashFiles(format('{0}/gpustore.lock', inputs.working-directory)) }}
    - shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs reach the script as variables, so they stay text.
      env:
        PROFILE: ${{ inputs.profile }}
        SEALED: ${{ inputs.sealed }}
      run: |
        if [ "$SEALED" = true ]; then gpustore --locked install --sealed ${PROFILE:+"--profile=$PROFILE"}; fi
        gpustore --locked env --format github ${PROFILE:+"--profile=$PROFILE"}
