"""Saves the kept store's GPU region to the store here. write.py gives it the simulated driver."""

from ctypes import CDLL, byref, c_size_t, c_uint64, c_void_p

from contents_0_2 import ON_GPU
from kept import open_store

from flashstore import Memory

driver, context, address, data = CDLL("libcuda.so.1"), c_void_p(), c_uint64(), ON_GPU["data"]
assert driver.cuInit(0) == 0
assert driver.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
assert driver.cuCtxSetCurrent(context) == 0
assert driver.cuMemAlloc_v2(byref(address), c_size_t(len(data))) == 0
assert driver.cuMemcpyHtoD_v2(address, data, c_size_t(len(data))) == 0
with open_store() as store, store.lineage("gpu") as lineage:
    lineage.add("data", Memory(address.value, len(data)))
    lineage.save()
