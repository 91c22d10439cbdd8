"""Each machine against each request. What fits is worked out from upstream.toml, and never from the shipped tables."""

import re
from pathlib import Path

import pytest
import tomlkit
from packaging.requirements import Requirement
from packaging.version import Version

from kit.gpus import nvidia_smi, rocminfo
from kit.packages import make_wheel, write_files
from unstated import api

HERE = Path(__file__).parent
MACHINES = tomlkit.parse((HERE / "machines.toml").read_text()).unwrap()
BUILDS = tomlkit.parse((HERE / "upstream.toml").read_text()).unwrap()["builds"]
TAGS = {"linux-64": "manylinux2014_x86_64", "linux-aarch64": "manylinux2014_aarch64", "win-64": "win_amd64"}
VISION = {"2.1.2": "0.16.2", "2.6.0": "0.21.0", "2.8.0": "0.23.0", "2.11.0": "0.26.0", "2.14.0": "0.29.0"}
LIBRARIES = "cuda-runtime cuda-nvrtc cuda-cupti cuda-nvcc nvjitlink cublas cufft curand cusparse cusolver"
REQUESTS = [
    *sorted({build["package"] for build in BUILDS}),
    *sorted({f"{build['package']}=={build['version']}" for build in BUILDS}),
    "torch torchvision torchaudio",
    "torchaudio torchvision torch",
    "torch==2.8.0 torchvision torchaudio",
]


@pytest.fixture(scope="module")
def indexes(tmp_path_factory):
    """The main index and PyTorch's, with upstream's releases."""
    folder = tmp_path_factory.mktemp("indexes")

    def add(index, description, platform=None):
        tag = f"py3-none-{TAGS[platform] if platform else 'any'}"
        wheel = make_wheel(folder / "flat" / index, description, tag=tag)
        project = folder / index / description.split()[0]
        project.mkdir(parents=True, exist_ok=True)
        wheel.rename(project / wheel.name)

    for build in BUILDS:
        name, version, index, platform = (build[key] for key in ("package", "version", "index", "platform"))
        local = "" if index == "main" else f"+{index}"
        add(index, f"{name} {version}{local}{'; triton-rocm' if 'rocm' in index else ''}", platform)
        if name == "torch":
            add(index, f"torchvision {VISION[version]}{local}; torch=={version}", platform)
        if name == "torch" and version != "2.14.0":
            add(index, f"torchaudio {version}{local}; torch{'>=' if version == '2.11.0' else '=='}{version}", platform)
        if "rocm" in index:
            add(index, "triton-rocm 3.6")
    add("main", "tensorflow 2.20.0", "win-64")  # for the CPU only
    for stem in LIBRARIES.split():
        thirteen = {"cufft": "12.0", "curand": "10.4", "cusparse": "12.6", "cusolver": "12.0"}.get(stem, "13.0")
        for description in (f"nvidia-{stem}-cu11 11.8", f"nvidia-{stem}-cu12 12.9", f"nvidia-{stem} {thirteen}"):
            add("main", description)
    for description in ("11 8.9", "12 8.9", "12 9.10", "12 9.29", "13 9.29"):
        add("main", f"nvidia-cudnn-cu{description}")
    return folder


def number(text):
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


def runs(build, card, driver):
    """By the compatibility chapters of NVIDIA's programming guide, and cuDNN's support matrix."""
    if card.startswith("gfx") or not build["cuda"]:
        return card in build["targets"].split(";")
    has_cudnn_8 = build.get("cudnn") == 8 or (build["package"] == "torch" and version_of(build) < Version("2.4"))
    if number(build["cuda"])[0] > number(driver)[0] or (has_cudnn_8 and number(card) > (9, 0)):
        return False
    for target in build["targets"].split(";"):
        ours, theirs = number(target), number(card)
        reaches = ours == theirs if "a" in target else ours <= theirs
        is_apart = ours == (8, 7) or (theirs == (8, 7) and number(build["cuda"]) < (13, 0))  # 13 has no Tegra toolkit
        is_portable = ours == theirs or (ours[0] == theirs[0] and not is_apart)
        if reaches and " PTX" not in target and is_portable:
            return True
        if reaches and "PTX" in target and number(build["cuda"]) <= number(driver) and card != "8.7":
            return True
    return False


@pytest.fixture
def plan_on(world, book_of, indexes, monkeypatch, any_python):
    def plan(machine, request):
        programs = write_files(world.folder / "bin", {".keep": ""})
        flags = {"python_version": "3.11"}
        if "driver" in machine:
            folder = world.folder / "wsl" if machine.get("wsl") else programs
            nvidia_smi(folder, machine["driver"], machine["cuda"], *machine["cards"])
        elif "platform" in machine:
            flags.update(platform=machine["platform"], cuda=machine["cuda"], gpu=",".join(machine["cards"]))
        elif "gfx" in "".join(machine["cards"]):
            rocminfo(programs, machine["cards"][0])
        if "installed" in machine:
            site = world.site(world.env if world.env.exists() else world.venv(any_python("3.11"), None, enabled=False))
            write_files(site, {f"{machine['installed'].replace(' ', '-')}.dist-info/METADATA": ""})
            flags["prefix"] = world.env
        monkeypatch.setattr("unstated.facts.machine.gpu.WSL", world.folder / "wsl")
        monkeypatch.setattr("unstated.facts.machine.gpu.host_library", lambda sonames: None)
        monkeypatch.setattr("unstated.facts.machine.needs.host_cuda_library", lambda soname, major: None)
        write_files(world.folder, {"home/.config/unstated/config.toml": f'mirrors.pytorch = "{indexes.as_uri()}"'})
        variables = {"PATH": str(programs), "UNSTATED_CUDA": "", "PIP_INDEX_URL": (indexes / "main").as_uri()}
        book_of(**{**variables, **machine.get("variables", {})})
        result = api.plan(request.split(), **flags)
        return {package.name: package.version for package in result.packages}, result

    return plan


def faults_of(machine, request, packages, notes):
    wanted = next(each for each in map(Requirement, request.split()) if each.name not in ("torchaudio", "torchvision"))
    offered = [
        build
        for build in BUILDS
        if (build["package"], build["platform"]) == (wanted.name, machine.get("platform", "linux-64"))
        and build["version"] in wanted.specifier
    ]
    version, cards = Version(packages[wanted.name]), machine.get("usable", machine["cards"])
    [taken] = [
        each for each in offered if (each["version"], each["index"]) == (version.public, version.local or "main")
    ]
    fitting = [each for each in offered if all(runs(each, card, machine.get("cuda", "0")) for card in cards)]
    nvidia = [name for name in packages if name.startswith("nvidia")]
    if not cards:
        yield from (
            ["is not what pip takes"] if version.local or taken["version"] != str(max(map(version_of, offered))) else []
        )
    elif taken not in fitting and fitting:
        yield f"does not fit, and {fitting[-1]['version']} {fitting[-1]['index']} does"
    elif taken not in fitting and not re.search(
        r"has no code|has only PTX|do not support|driver runs|CPU build|can't use", notes
    ):
        yield "does not fit, and the plan does not say so"
    elif taken in fitting and re.search("no room|may not work", notes):
        yield "fits, and the plan says that it does not"
    elif taken in fitting and taken.get("cudnn"):
        cudnn = [Version(packages[name]) for name in nvidia if "cudnn" in name]
        if [each.major for each in cudnn] != [taken["cudnn"]] or (number(cards[0]) < (7, 5) and cudnn[0].minor > 10):
            yield f"has cuDNN {cudnn}"
    if nvidia and not ("cuda" in machine and cards != ["8.7"]):
        yield f"brings {nvidia}"
    if "torchaudio" in packages and cuda_of("torchaudio", packages, machine) not in (
        "",
        cuda_of("torch", packages, machine),
    ):
        yield f"is beside torchaudio {packages['torchaudio']}"


def version_of(build):
    return Version(build["version"])


def cuda_of(name, packages, machine):
    version = Version(packages[name])
    key = "torch", version.public, version.local or "main", machine.get("platform", "linux-64")
    [build] = [each for each in BUILDS if (each["package"], each["version"], each["index"], each["platform"]) == key]
    return build["cuda"] or ("" if build["index"] == "main" else build["index"])


@pytest.mark.sweep
@pytest.mark.parametrize("name", MACHINES)
def test_each_plan_fits_or_says_why_nothing_does(plan_on, name):
    machine, faults = MACHINES[name], []
    platform = machine.get("platform", "linux-64")
    known = {
        text for b in BUILDS if b["platform"] == platform for text in (b["package"], f"{b['package']}=={b['version']}")
    }
    for request in (each for each in REQUESTS if " " in each or each in known):
        if "installed" in machine and "torch" in request:
            continue
        packages, result = plan_on(machine, request)
        taken = ", ".join(f"{key} {value}" for key, value in packages.items() if not key.startswith("nvidia"))
        faults += [
            f"{request}: {taken} {each}" for each in faults_of(machine, request, packages, "\n".join(result.notes))
        ]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    ("name", "request_", "expected"),
    [
        ("rtx-5090-driver-570", "torch", {"torch": "2.11.0+cu128"}),
        ("gtx-1080", "torch==2.8.0", {"torch": "2.8.0+cu126"}),
        ("v100", "torch==2.11.0", {"torch": "2.11.0+cu126"}),
        ("p100-last-driver", "onnxruntime-gpu==1.22.0", {"nvidia-cudnn-cu12": "9.10"}),
        ("a100", "onnxruntime-gpu==1.22.0", {"nvidia-cudnn-cu12": "9.29"}),
        ("a100", "torch==2.6.0+cu126 torchaudio==2.6.0", {"torchaudio": "2.6.0+cu126"}),
        ("a100", "torch torchaudio", {"torch": "2.14.0+cu126", "torchaudio": "2.11.0+cu126"}),
        ("a100", "tensorflow", {"nvidia-cuda-nvcc-cu12": "12.9"}),
        ("a100-forward-compatibility", "jax-cuda13-plugin", {"nvidia-cuda-nvcc": "13.0"}),
        ("v100", "nvidia-cudnn-cu12", {"nvidia-cudnn-cu12": "9.10"}),
        ("display-card-and-5090", "torch==2.8.0", {"torch": "2.8.0"}),
        ("windows-gtx-1060", "onnxruntime-gpu==1.22.0", {"nvidia-cublas-cu12": "12.9"}),
        ("windows-gtx-1060", "onnxruntime-gpu==1.22.0 torch", {"nvidia-cublas-cu12": None}),
        ("windows-gtx-1060", "tensorflow", {"nvidia-cublas-cu11": None}),
        ("jetson-orin", "torch==2.8.0", {"torch": "2.8.0"}),
        ("jetson-orin-cuda-13", "torch", {"torch": "2.14.0"}),
        ("rocm-mi300", "torchvision torch==2.8.0", {"torchvision": "0.23.0+rocm6.4", "triton-rocm": "3.6"}),
        ("ngc-image", "torch", {"torch": None}),
    ],
)
def test_what_is_taken(plan_on, name, request_, expected):
    packages, _ = plan_on(MACHINES[name], request_)
    assert {key: packages.get(key) for key in expected} == expected


def test_a_driver_for_blackwell_with_the_cards_unknown(plan_on):
    assert plan_on({"cards": [], "variables": {"UNSTATED_CUDA": "12.8"}}, "torch")[0] == {"torch": "2.11.0+cu128"}


def test_a_pin_that_no_build_fits_names_one_that_does(plan_on):
    packages, result = plan_on(MACHINES["rtx-5090-driver-570"], "torch==2.6.0")
    assert packages == {"torch": "2.6.0"}
    assert "has no code for this GPU (compute capability 12.0). torch>=2.8,<2.11 fits." in result.text
    assert not result.ok


def test_a_pin_that_only_a_vendors_build_fits_gets_its_command(world):
    machine = "--python-version 3.8 --platform linux-64 --cuda 11.1 --gpu 8.6 --offline"
    said = world.unstated("plan", *machine.split(), "torch==1.9.1", status=1).stdout
    assert said.count("has no code for this GPU") == 1 and "needs torch" not in said and "torch>=" not in said
    assert re.search(r"pip install torch==1\.9\.1\+cu111 --extra-index-url https://\S+/cu111 ", said)
    world.unstated("plan", *machine.split(), "torch==1.9.1+cu111")
    assert "pip install" not in world.unstated("plan", *machine.split(), "--installer=conda", "pytorch=1.9.1").stdout


def test_a_jetson_runs_a_servers_build_from_cuda_13_on(plan_on):
    _, result = plan_on(MACHINES["jetson-orin-cuda-13"], "torch==2.11.0")
    assert result.ok and "has no code" not in result.text and "is built for Arm servers" in result.text
    _, result = plan_on(MACHINES["jetson-orin-cuda-13"], "torch==2.11.0+cu128")
    assert not result.ok and "has no code" in result.text
