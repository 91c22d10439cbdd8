"""The codes of the doctor's findings."""

from unstated.model.findings import Code

_EXPLANATIONS = {
    "missing-name": "A package imports or uses a name that the installed release of another does not have.",
    "missing-module": "A package imports a module that the installed release of another does not have.",
    "refused-import": "A package imports a module of another that does nothing but raise an error.",
    "undeclared-import": "A package imports a module that it does not declare, and that nothing has installed.",
    "requirement-missing": "A package's declared requirement is not installed, or not at a version that it admits.",
    "removed-stdlib": "A package uses a module or a name that this Python's standard library no longer has.",
    "old-protobuf-code": "A package holds code from a protoc before 3.19, which protobuf 4 and later refuse.",
    "numpy-abi": "An extension module was compiled for NumPy 1, and NumPy 2 is installed.",
    "missing-library": "A module links a shared library, or opens one by name, that the loader would not find.",
    "missing-program": "A package is a wrapper for a program that is neither in the environment nor on PATH.",
    "symbol-version": "An extension module needs a newer copy of a shared library than the loader would find.",
    "executable-stack": "A library asks for an executable stack, which glibc 2.41 and later refuse to dlopen.",
    "no-kernel-image": "A package holds neither machine code for a card nor PTX that the driver can compile.",
    "owned-twice": "Two distributions own the same module, so one has overwritten the other.",
    "unmet-rule": "A rule asks for a package, a bound, a program or a library that the environment lacks.",
    "step-not-done": "A build or a step that a rule asks for has not been finished.",
    "import-fails": "Importing the package failed or did not end in time.",
}
CODES = {name: Code(name, name, explanation) for name, explanation in _EXPLANATIONS.items()}
