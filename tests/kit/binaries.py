"""Tiny PE and Mach-O files, made without a compiler. Windows really loads the PE ones."""

import struct

_SECTION = 0x1000  # where the only section lies in memory
_HEADERS = 0x200
_PROCESSORS = {"x86_64": 0x01000007, "arm64": 0x0100000C}
LOAD, WEAK, REEXPORT = 0xC, 0x80000018, 0x8000001F


def dll(imports=None, exports=("f",), *, module=""):
    """A DLL for x64. `imports` has the names that it takes from each DLL. With `module`, it is that extension."""
    imports = {**({"python3.dll": ["PyModule_Create2"]} if module else {}), **(imports or {})}
    body = bytearray(b"\xc3".ljust(64, b"\0"))  # every export just returns, but for a module's

    def put(data):
        body.extend(bytes(-len(body) % 8))
        body.extend(data)
        return _SECTION + len(body) - len(data)

    def text(name):
        return put(name.encode() + b"\0")

    descriptors, slots = b"", []
    for name, symbols in imports.items():
        thunks = struct.pack(f"<{len(symbols) + 1}Q", *(text(f"\0\0{symbol}") for symbol in symbols), 0)
        slots.append(put(thunks))
        descriptors += struct.pack("<5I", put(thunks), 0, 0, text(name), slots[-1])
    import_table = (put(descriptors + bytes(20)), len(descriptors) + 20) if imports else (0, 0)
    if module:  # fill in the definition's name, and jump to PyModule_Create2(definition, 3)
        exports = [f"PyInit_{module}"]
        definition, name = put(struct.pack("<Q", 1).ljust(104, b"\0")), text(module)
        code = b"\x48\x8d\x0d" + struct.pack("<i", definition - _SECTION - 7)
        code += b"\x48\x8d\x05" + struct.pack("<i", name - _SECTION - 14) + b"\x48\x89\x41\x28\xba\x03\0\0\0"
        body[:29] = code + b"\xff\x25" + struct.pack("<i", slots[0] - _SECTION - 29)
    count = len(exports)
    names = put(struct.pack(f"<{count}I", *map(text, sorted(exports))))
    functions, numbers = put(struct.pack("<I", _SECTION) * count), put(struct.pack(f"<{count}H", *range(count)))
    export_table = put(struct.pack("<12x7I", text("made.dll"), 1, count, count, functions, names, numbers)), 40
    body.extend(bytes(-len(body) % _HEADERS + _HEADERS))
    in_memory = -(-len(body) // _SECTION) * _SECTION
    headers = b"MZ".ljust(60, b"\0") + struct.pack("<I4sHH12xHH", 64, b"PE", 0x8664, 1, 240, 0x2022)
    headers += struct.pack("<H22xQIIH6xH6x", 0x20B, 0x180000000, _SECTION, _HEADERS, 6, 6)
    headers += struct.pack("<II4xHH4Q4xI", _SECTION + in_memory, _HEADERS, 3, 0x140, *[1 << 20, 1 << 12] * 2, 16)
    headers += struct.pack("<4I112x", *export_table, *import_table)
    headers += struct.pack("<8s4I12xI", b".all", in_memory, _SECTION, len(body), _HEADERS, 0xE0000060)
    return headers.ljust(_HEADERS, b"\0") + body


def dylib(*needs, processor="arm64"):
    """A Mach-O library. Each need is an install name, or a pair of a load command and an install name."""
    commands = b""
    for kind, name in (need if isinstance(need, tuple) else (LOAD, need) for need in needs):
        padded = name.encode() + bytes(8 - len(name) % 8)
        commands += struct.pack("<6I", kind, 24 + len(padded), 24, 2, 0, 0) + padded
    return struct.pack("<8I", 0xFEEDFACF, _PROCESSORS[processor], 0, 6, len(needs), len(commands), 0, 0) + commands


def universal(**slices):
    """A universal binary, from the code for each processor."""
    table = [(_PROCESSORS[name], 0, 4096 * at, len(slices[name]), 12) for at, name in enumerate(slices, 1)]
    header = struct.pack(">II", 0xCAFEBABE, len(slices)) + b"".join(struct.pack(">5I", *row) for row in table)
    return b"".join(part.ljust(4096, b"\0") for part in (header, *slices.values()))
