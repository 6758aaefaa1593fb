"""The Triton kernels that main.py runs."""

# Triton reads a parameter's annotation as its type on the GPU, so only compile-time constants have one.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators, allow-untyped-calls

import triton
import triton.language as tl


@triton.jit
def softmax(out, x, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * width + columns
    values = tl.load(x + places, mask=columns < width, other=-float("inf"))
    powers = tl.exp(values - tl.max(values, 0))
    tl.store(out + places, powers / tl.sum(powers, 0), mask=columns < width)


@triton.jit
def layer_norm(out, x, weights, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside, places = columns < width, tl.program_id(0) * width + columns
    values = tl.load(x + places, mask=inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, values - tl.sum(values, 0) / width, 0.0)
    deviation = tl.sqrt(tl.sum(centred * centred, 0) / width + 1e-5)
    tl.store(out + places, centred / deviation * tl.load(weights + columns, mask=inside), mask=inside)


@triton.jit
def matmul(out, a, b, width, depth, TILE: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    steps = tl.arange(0, STEP)
    left = a + rows[:, None] * depth + steps[None, :]
    right = b + steps[:, None] * width + columns[None, :]
    sums = tl.zeros((TILE, TILE), tl.float32)
    for done in range(0, depth, STEP):
        inside = steps < depth - done
        sums = tl.dot(tl.load(left, inside[None, :], 0.0), tl.load(right, inside[:, None], 0.0), sums)
        left += STEP
        right += STEP * width
    tl.store(out + rows[:, None] * width + columns[None, :], sums.to(tl.float16))


@triton.jit
def matmul_by_descriptors(out, a, b, height, width, depth, TILE: tl.constexpr, STEP: tl.constexpr):
    """On Hopper the descriptors become tensor maps, which the kernel itself fills in."""
    left = tl.make_tensor_descriptor(a, [height, depth], [depth, 1], [TILE, STEP])
    right = tl.make_tensor_descriptor(b, [depth, width], [width, 1], [STEP, TILE])
    result = tl.make_tensor_descriptor(out, [height, width], [width, 1], [TILE, TILE])
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    sums = tl.zeros((TILE, TILE), tl.float32)
    for done in range(0, depth, STEP):
        sums = tl.dot(left.load([row, done]), right.load([done, column]), sums)
    result.store([row, column], sums.to(tl.float16))


@triton.jit
def attention(out, q, k, v, length, scale, HEAD: tl.constexpr, TILE: tl.constexpr):
    tile = tl.arange(0, TILE)[:, None] * HEAD + tl.arange(0, HEAD)[None, :]
    own = tl.program_id(0) * TILE * HEAD + tile
    queries = tl.load(q + own)
    peak = tl.full((TILE,), -float("inf"), tl.float32)
    total = tl.zeros((TILE,), tl.float32)
    sums = tl.zeros((TILE, HEAD), tl.float32)
    for start in range(0, length, TILE):
        scores = tl.dot(queries, tl.trans(tl.load(k + start * HEAD + tile))) * scale
        higher = tl.maximum(peak, tl.max(scores, 1))
        powers, decay = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
        total = total * decay + tl.sum(powers, 1)
        sums = tl.dot(powers.to(tl.float16), tl.load(v + start * HEAD + tile), sums * decay[:, None])
        peak = higher
    tl.store(out + own, (sums / total[:, None]).to(tl.float16))


@triton.jit
def sorted_sums(out, x, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + places, tl.cumsum(tl.sort(tl.load(x + places)), 0))
