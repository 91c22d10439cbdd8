- id: unstated-lint
  name: unstated lint
  description: Finds what will break in environment.yml and requirements files
  entry: unstated lint
  language: python
  files: (^|/)((environment|conda|env)[^/]*\.ya?ml|[^/]*(requirements|constraints)[^/]*\.(txt|in)|requirements/[^/]*\.(txt|in))$
