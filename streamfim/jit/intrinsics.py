"""Single machine operations that numba does not offer. LLVM picks the instruction for each processor.

Bit words and hashes are int64 throughout, because numba turns a mix of uint64 and int64 into a float.
"""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

_BYTE, _HALF, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_START_ONLY = _WORD(0)
MIXER = -0x61C8_8646_80B5_83EB
"""For hashing by multiplication: 2^64 divided by the golden ratio."""
LANES = 16
"""The values in a vector. Kernels read and write whole vectors, so arrays of items end in this much padding."""
_LANES = ir.VectorType(_HALF, LANES)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, at: int = 0, count: Any = _START_ONLY) -> Any:
    """Where element `arguments[at + 1]` of the array `arguments[at]` lies.

    Under NUMBA_BOUNDSCHECK, `count` elements from there must lie in the array. Wide loads and stores may
    run on into padding that the array does not show, so only their start is checked. None checks nothing.
    """
    array, start = context.make_array(signature.args[at])(context, builder, arguments[at]), arguments[at + 1]
    if config.BOUNDSCHECK and count is not None:
        is_outside = builder.or_(
            builder.icmp_unsigned(">", start, array.nitems),
            builder.icmp_unsigned(">", count, builder.sub(array.nitems, start)),
        )
        with cgutils.if_unlikely(builder, is_outside):
            context.call_conv.return_user_exc(builder, IndexError, ("a kernel reached outside an array",))
    return builder.gep(array.data, [start])


def _store(builder: Any, value: Any, address: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)


def _repeated(builder: Any, lanes: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(lanes, None), builder.trunc(value, lanes.element), _HALF(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_HALF, lanes.count), None))


def _compare_lanes(builder: Any, operator: str, address: Any, lanes: Any, value: Any) -> Any:
    outcomes = builder.icmp_unsigned(
        operator, builder.load(address, typ=lanes, align=1), _repeated(builder, lanes, value)
    )
    return builder.zext(builder.bitcast(outcomes, ir.IntType(lanes.count)), _WORD)


@intrinsic
def popcount(typing_context: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def lowest_bit(typing_context: Any, word: Any) -> Any:
    """The position of the lowest set bit, or 64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.Constant(ir.IntType(1), 0))

    return types.int64(types.int64), generate


@intrinsic
def bit_length(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sub(_WORD(64), builder.ctlz(arguments[0], ir.Constant(ir.IntType(1), 0)))

    return types.int64(types.int64), generate


@intrinsic
def shift_right(typing_context: Any, word: Any, distance: Any) -> Any:
    """A right shift that fills with zeros."""
    signature = types.int64(types.int64, types.int64)
    return signature, lambda context, builder, signature, arguments: builder.lshr(*arguments)


@intrinsic
def part(typing_context: Any, array: Any, start: Any, count: Any) -> Any:
    """`array[start : start + count]` without the clamping, which costs more than a short loop over it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        view.data = _address(context, builder, signature, arguments, count=arguments[2])
        view.shape = cgutils.pack_array(builder, [arguments[2]])
        view.nitems = arguments[2]
        return view._getvalue()

    return array(array, types.int64, types.int64), generate


@intrinsic
def load_word(typing_context: Any, data: Any, position: Any) -> Any:
    """The eight bytes from `data[position]` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), typ=_WORD, align=1)

    return types.int64(data, types.int64), generate


@intrinsic
def store_word(typing_context: Any, data: Any, position: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _store(builder, arguments[2], _address(context, builder, signature, arguments))

    return types.none(data, types.int64, types.int64), generate


@intrinsic
def bytes_equal(typing_context: Any, data: Any, position: Any, byte: Any) -> Any:
    """A bit for each of the 64 bytes from `data[position]` on, set where it equals `byte`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = ir.VectorType(_BYTE, 64)
        return _compare_lanes(builder, "==", _address(context, builder, signature, arguments), lanes, arguments[2])

    return types.int64(data, types.int64, types.int64), generate


@intrinsic
def bytes_differing(typing_context: Any, left: Any, position: Any, right: Any, right_position: Any) -> Any:
    """A bit for each of 64 bytes, set where the two arrays differ."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = (_address(context, builder, signature, arguments, at) for at in (0, 2))
        blocks = (builder.load(address, typ=ir.VectorType(_BYTE, 64), align=1) for address in addresses)
        return builder.bitcast(builder.icmp_unsigned("!=", *blocks), _WORD)

    return types.int64(left, types.int64, right, types.int64), generate


@intrinsic
def folded_product(typing_context: Any, left: Any, right: Any) -> Any:
    """The two halves of the 128-bit product, xored: one multiplication that mixes every bit of two words."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        double = ir.IntType(128)
        product = builder.mul(*(builder.zext(word, double) for word in arguments))
        return builder.xor(builder.trunc(product, _WORD), builder.trunc(builder.lshr(product, double(64)), _WORD))

    return types.int64(types.int64, types.int64), generate


@intrinsic
def copy_lanes(typing_context: Any, source: Any, start: Any, target: Any, position: Any, plus: Any) -> Any:
    """Copies `LANES` values, each with `plus` added, so that a short run needs no loop. Both need room."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = builder.load(_address(context, builder, signature, arguments), typ=_LANES, align=1)
        lanes = builder.add(lanes, _repeated(builder, _LANES, arguments[4]))
        _store(builder, lanes, _address(context, builder, signature, arguments, 2))

    return types.none(source, types.int64, target, types.int64, types.int64), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. An index out of range is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, arguments, count=None), _BYTE.as_pointer())
        prototype = ir.FunctionType(ir.VoidType(), [address.type, _HALF, _HALF, _HALF])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, [address, _HALF(0), _HALF(3), _HALF(1)])

    return types.none(array, types.int64), generate


@intrinsic
def atomic_add(typing_context: Any, array: Any, index: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, count=_WORD(1))
        builder.atomic_rmw("add", address, arguments[2], "monotonic")

    return types.none(array, types.int64, array.dtype), generate


@intrinsic
def values_below(typing_context: Any, values: Any, position: Any, bound: Any) -> Any:
    """A bit for each of `LANES` values from `values[position]` on, set where it is below `bound`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _compare_lanes(builder, "<", _address(context, builder, signature, arguments), _LANES, arguments[2])

    return types.int64(values, types.int64, types.int64), generate


@intrinsic
def sort_lanes(typing_context: Any, source: Any, start: Any, target: Any, position: Any, count: Any) -> Any:
    """Copies `count` values, at most `LANES`, in ascending order, by a bitonic network. Both arrays need room."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def numbers(values: Any) -> Any:
            return ir.Constant(_LANES, list(values))

        lanes = builder.load(_address(context, builder, signature, arguments), typ=_LANES, align=1)
        is_used = builder.icmp_unsigned("<", numbers(range(LANES)), _repeated(builder, _LANES, arguments[4]))
        lanes = builder.select(is_used, lanes, numbers([-1] * LANES))
        for flip in (1, 3, 1, 7, 2, 1, 15, 4, 2, 1):
            others = builder.shuffle_vector(lanes, lanes, numbers(lane ^ flip for lane in range(LANES)))
            lower, higher = (builder.select(builder.icmp_unsigned(way, lanes, others), lanes, others) for way in "<>")
            picks = numbers(lane + LANES * (lane > lane ^ flip) for lane in range(LANES))
            lanes = builder.shuffle_vector(lower, higher, picks)
        _store(builder, lanes, _address(context, builder, signature, arguments, 2))

    return types.none(source, types.int64, target, types.int64, types.int64), generate
