"""This module lists the options of uv, conda, apt, apk, git and make, which may be absent where a file is read.

The tests compare uv's table and conda's with the programs' own.
"""

from __future__ import annotations

from unstated.facts.manifests.arguments import OptionTable

# Of `uv pip install` and `uv pip sync`. An option that pip has too goes by pip's name.
UV = OptionTable.of(
    with_value="""
    --allow-insecure-host, --cache-dir, --cert, --client-cert, --color, --config, --config-file,
    --config-settings-package, --default-index, --directory, --exclude-newer, --exclude-newer-package, --excludes,
    --extra, --extra-index-url, --fork-strategy, --group, --index, --index-strategy, --keyring-provider, --link-mode,
    --no-binary, --no-build-isolation-package, --no-editable-package, --no-sources-package, --only-binary,
    --output-format, --override --overrides, --pip-args, --prefix, --prerelease, --prerelease-package,
    --preview-features, --project, --python-executable, --python-fetch, --python-platform, --python-preference,
    --python-version, --refresh-package, --reinstall-package, --resolution, --torch-backend, --trusted-host,
    --upgrade-group, -C --config-setting --config-settings, -P --upgrade-package,
    -b --build-constraints --build-constraint, -c --constraints --constraint, -e --editable, -f --find-links,
    -i --index-url, -p --python, -r --requirements --requirement, -t --target
    """,
    flags="""
    --all-extras, --allow-empty-requirements, --allow-python-downloads, --break-system-packages, --build,
    --build-isolation, --check, --compile --compile-bytecode, --deps, --disable-pip-version-check, --dry-run, --exact,
    --inexact, --isolated, --managed-python, --native-tls, --no-all-extras, --no-allow-empty-requirements,
    --no-break-system-packages, --no-build, --no-build-isolation, --no-color, --no-compile --no-compile-bytecode,
    --no-config, --no-deps, --no-editable, --no-index, --no-installer-metadata, --no-managed-python, --no-native-tls,
    --no-offline, --no-preview, --no-progress, --no-python-downloads, --no-refresh, --no-reinstall,
    --no-require-hashes, --no-sources, --no-strict, --no-system, --no-system-certs, --no-upgrade, --no-verify-hashes,
    --offline, --pre, --preview, --refresh, --reinstall --force-reinstall, --require-hashes, --show-settings, --strict,
    --system, --system-certs, --user, --verify-hashes, -U --upgrade, -a --ask, -h --help, -n --no-cache --no-cache-dir,
    -q --quiet, -v --verbose
    """,
)
# In the next two, a long option that is not listed is a flag.
CONDA = OptionTable.of(
    with_value="""
    -c --channel, -n --name, -p --prefix, -f --file, -r --root-prefix, --clone, --console, --environment-specifier,
    --env-spec, --experimental, --format, --platform --subdir, --repodata-fn, --revision, --solver, --channel-priority,
    --rc-file, --category, --log-level, --ssl-verify, --shortcuts-only
    """,
    flags="-y --yes, -q --quiet, -v --verbose, -d --dry-run, -k --insecure, -m --mkdir, -S --satisfied-skip-solve",
)
SYSTEM = OptionTable.of(
    with_value="-o --option, -t --target-release --virtual, -X --repository, -c --config-file",
    flags="-y --yes, -q --quiet, -f --fix-broken, -U --update-cache, -u --upgrade",
)
GIT_CLONE = OptionTable.of(
    with_value="-b --branch, -c --config, -j --jobs, -o --origin, --depth, --filter, --reference",
    flags="--recurse-submodules --recursive, -q --quiet, -v --verbose",
)
MAKE = OptionTable.of(with_value="-C --directory, -f --file", flags="-s --silent, -B --always-make")
