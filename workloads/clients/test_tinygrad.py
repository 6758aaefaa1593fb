"""tinygrad on the device that DEV names, against plain Python. `pytest -n` spreads these over processes."""

# mypy: allow-untyped-decorators

from tinygrad import Device, Tensor, TinyJit, nn
from tinygrad.helpers import Context


def test_the_device_is_cuda() -> None:
    assert Device.DEFAULT == "CUDA"


def test_a_matrix_product() -> None:
    a = [[float((i * 7 + j) % 11) for j in range(24)] for i in range(16)]
    b = [[float((i + j * 3) % 13) for j in range(8)] for i in range(24)]
    expected = [[sum(x * y for x, y in zip(row, column, strict=True)) for column in zip(*b, strict=True)] for row in a]
    assert (Tensor(a) @ Tensor(b)).tolist() == expected


def test_a_network_learns_exclusive_or_through_graphs() -> None:
    Tensor.manual_seed(1)
    hidden, output = nn.Linear(2, 16), nn.Linear(16, 1)
    optimiser = nn.optim.SGD(nn.state.get_parameters([hidden, output]), lr=0.1, momentum=0.9)
    inputs, targets = Tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]), Tensor([[0.0], [1], [1], [0]])

    @TinyJit
    def step() -> Tensor:
        optimiser.zero_grad()
        loss = (output(hidden(inputs).tanh()) - targets).square().mean().backward()
        return loss.realize(*optimiser.schedule_step())

    with Context(TRAINING=1):
        losses = [step().item() for _ in range(150)]
    assert losses[0] > 0.1 and losses[-1] < 1e-3
