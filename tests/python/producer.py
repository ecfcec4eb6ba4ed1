"""A DLPack producer that is no array library, and can say anything about the memory of a NumPy array."""

import ctypes as c

Deleter = c.CFUNCTYPE(None, c.c_void_p)


class DLTensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class Legacy(c.Structure):
    _fields_ = (("tensor", DLTensor), ("context", c.c_void_p), ("deleter", Deleter))


class Versioned(c.Structure):
    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("context", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("tensor", DLTensor),
    )


new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(("PyCapsule_New", c.pythonapi))
LEGACY_NAME, VERSIONED_NAME = b"dltensor", b"dltensor_versioned"

lent = {}  # what each export points at, until its deleter is called
deletions = []


@Deleter
def delete(address):
    memory, *_ = lent.pop(address)
    deletions.append(id(memory))


class Producer:
    """A major version of 0 makes one from before DLPack 1.0."""

    def __init__(self, memory, shape, strides=None, byte_offset=0, major=1, device=1):
        self.memory, self.major, self.device, self.streams = memory, major, device, []
        self.geometry = shape, strides, byte_offset

    def __dlpack_device__(self):
        return self.device, 0

    def __dlpack__(self, stream=None, **newer):
        if newer and self.major == 0:
            raise TypeError("unexpected keyword")
        self.streams.append(stream)
        shape, strides = (sizes and (c.c_int64 * len(sizes))(*sizes) for sizes in self.geometry[:2])
        bits = 8 * self.memory.itemsize
        tensor = DLTensor(self.memory.ctypes.data, (self.device, 0), len(shape), 2, bits, 1, shape, strides)
        tensor.byte_offset = self.geometry[2]
        managed = Versioned((self.major, 0), None, delete, 0, tensor) if self.major else Legacy(tensor, None, delete)
        lent[c.addressof(managed)] = self.memory, managed, shape, strides
        return new_capsule(c.addressof(managed), VERSIONED_NAME if self.major else LEGACY_NAME, None)
