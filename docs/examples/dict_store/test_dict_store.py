from dict_store import DictStore

from streamfim.conformance import StoreConformance


class TestDictStore(StoreConformance):
    store = DictStore
