name: unstated lint
description: Finds what will break for someone who installs from a repository's requirements files or environment.yml
branding:
  icon: package
  color: blue

inputs:
  paths:
    description: The files and folders to lint, one on each line
    default: "."
  options:
    description: More options for `unstated lint`, split at spaces and line ends. No shell reads them, so quote nothing
    default: ""
  sarif-file:
    description: A file to which the findings are also written, as SARIF
    default: ""
  cache:
    description: Whether to keep what was read of packages from one run to the next, as true or false
    default: "true"

# Every Python here runs with -I, so that it imports nothing from the repository that is linted.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false

    - id: install
      name: Install unstated in an environment of its own
      shell: bash
      env:
        BASE_PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # The job's indexes and certificates still hold. These settings are meant for the job's own packages.
        unset PIP_CONSTRAINT PIP_BUILD_CONSTRAINT PIP_REQUIREMENT PIP_REQUIRE_HASHES PIP_NO_DEPS PIP_PYTHON
        unset PIP_TARGET PIP_PREFIX PIP_ROOT PIP_USER PYTHONPATH PYTHONHOME
        folder="$RUNNER_TEMP/unstated-venv"
        python="$folder/bin/python"
        if [ "$RUNNER_OS" = Windows ]; then python="$folder/Scripts/python.exe"; fi
        "$BASE_PYTHON" -I -m venv --clear "$folder"
        "$python" -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
        {
          echo "python=$python"
          echo "month=$(date -u +%Y-%m)"
          echo "day=$(date -u +%d)"
        } >> "$GITHUB_OUTPUT"

    # A cache is saved once a day, and is started afresh each month so that it does not grow for ever.
    - id: restore
      if: inputs.cache == 'true'
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/unstated-cache
        key: unstated-${{ runner.os }}-${{ github.job }}-${{ steps.install.outputs.month }}-${{ steps.install.outputs.day }}
        restore-keys: unstated-${{ runner.os }}-${{ github.job }}-${{ steps.install.outputs.month }}-

    - id: lint
      name: unstated lint
      shell: bash
      env:
        LINT_PYTHON: ${{ steps.install.outputs.python }}
        LINT_PATHS: ${{ inputs.paths }}
        LINT_OPTIONS: ${{ inputs.options }}
        LINT_SARIF_FILE: ${{ inputs.sarif-file }}
        UNSTATED_CACHE_DIR: ${{ runner.temp }}/unstated-cache
      run: |
        arguments=(--format=github)
        if [ -n "$LINT_SARIF_FILE" ]; then arguments+=("--sarif-file=$LINT_SARIF_FILE"); fi
        set -o noglob
        for option in $LINT_OPTIONS; do arguments+=("$option"); done
        arguments+=(--)
        while read -r path; do
          if [ -n "$path" ]; then arguments+=("$path"); fi
        done <<< "$LINT_PATHS"
        "$LINT_PYTHON" -I -X utf8 -m unstated lint "${arguments[@]}"

    - if: ${{ !cancelled() && steps.restore.outcome == 'success' && steps.restore.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/unstated-cache
        key: ${{ steps.restore.outputs.cache-primary-key }}
