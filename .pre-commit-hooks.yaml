- id: unstated-lint
  name: unstated lint
  description: Finds what will break in the files that list or install Python packages, with no network
  entry: unstated lint --offline
  require_serial: true
  language: python
  files: &files |
    (?x)(^|/)(
      (conda|([^/]*[._-])?env(ironment)?([._-][^/]*)?)\.ya?ml
      |[^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]*\.(txt|in)
      |pyproject\.toml|pixi\.toml|Pipfile|setup\.cfg|[^/]*\.ipynb
      |(Docker|Container)file([._-][\w-]+)?|[^/]*\.[Dd]ockerfile
    )$
  exclude: &exclude (^|/)\.github/|\.dockerignore$

- id: unstated-lint-resolve
  name: unstated lint, with a resolve
  description: Also resolves those files, and reads the packages that they would install
  entry: unstated lint
  require_serial: true
  language: python
  files: *files
  exclude: *exclude
