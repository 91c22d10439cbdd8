# Build from the checkout's root: rattler-build build --recipe recipes/recipe.yaml -c conda-forge
context:
  version: "0.1.0"

package:
  name: conda-unstated
  version: ${{ version }}

source:
  path: ..

build:
  noarch: python
  script: python -m pip install . --no-deps --no-build-isolation
  python:
    entry_points:
      - unstated = unstated.commands:main

requirements:
  host:
    - python >=3.10
    - hatchling >=1.27
    - pip
  run:
    - python >=3.10
    - backports.zstd >=1.0
    - filelock >=3.8
    - markdown-it-py >=2.2
    - packaging >=23.2
    - pefile >=2023.2.7
    - pip >=23.2
    - platformdirs >=3
    - poetry-core >=1.9
    - py-rattler >=0.26
    - resolvelib >=1.1
    - ruamel.yaml >=0.17
    - shtab >=1.8
    - tomli >=2.4
    - tomlkit >=0.12
    - tree_sitter >=0.25
    - tree-sitter-bash >=0.23.1
  run_constraints:
    - conda >=25.5

tests:
  - script:
      - unstated rules check
      - python -c "open('Dockerfile', 'w').write('FROM python\nRUN pip install rich')"
      - unstated lint Dockerfile

about:
  license: BSD-3-Clause
  license_file: LICENSE
  summary: Puts the requirements that Python packages leave unstated into conda's and pip's solves
