"""The pretend GPU refuses what a real one refuses, or the tests that use it would prove nothing."""

import pytest
import torch

from tests.pretend_gpu import pretend_gpu


def captured(step):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph


@pytest.mark.parametrize(
    "planted",
    [
        lambda x: x.sum().item(),
        lambda x: x if x.any() else -x,
        lambda x: x[x > 0],
        lambda x: x.cpu(),
        lambda x: x + torch.tensor([1.0], device="cuda"),
        lambda x: torch.cuda.synchronize(),
    ],
)
def test_waiting_for_the_device_in_a_capture_is_caught(planted):
    with pretend_gpu() as gpu:
        x = torch.ones(3, device="cuda")
        planted(x)
        assert gpu.syncs + gpu.uploads == 1
        with pytest.raises(RuntimeError, match="while a graph is captured"):
            captured(lambda: planted(x))


def test_a_tensor_on_the_wrong_device_is_caught():
    with pretend_gpu(devices=2):
        layer = torch.nn.Linear(3, 2).to("cuda:1")
        with pytest.raises(RuntimeError, match="cpu and cuda:1"):
            layer(torch.ones(3))
        with pytest.raises(RuntimeError, match="cuda:0 and cuda:1"):
            layer(torch.ones(3, device="cuda"))
        torch.cuda.set_device(1)
        result = layer(torch.ones(3, device="cuda")).detach()
        assert result.device == torch.device("cuda:1")
        with pytest.raises(TypeError, match="numpy"):
            result.numpy()
        assert result.cpu().numpy().shape == (2,)


def test_a_replay_sees_changes_on_the_gpu_and_freezes_every_other_value():
    with pretend_gpu() as gpu:
        totals = torch.zeros(3, device="cuda")
        rates = [1.0, torch.tensor(1.0), torch.tensor(1.0, device="cuda")]
        graph = captured(lambda: [total.add_(rate) for total, rate in zip(totals, rates, strict=True)])
        assert totals.tolist() == [0, 0, 0]
        for index in range(3):
            rates[index] *= 10
        graph.replay()
        assert totals.tolist() == [1, 1, 10]
    assert (gpu.captures, gpu.replays) == (1, 1)


def test_replayed_training_equals_eager_training():
    def trained(replay):
        torch.manual_seed(0)
        layers = [torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout(), torch.nn.Linear(4, 1)]
        model = torch.nn.Sequential(*layers).to("cuda")
        optimizer = torch.optim.AdamW(model.parameters(), fused=True, capturable=True)
        batch = torch.randn(8, 4, device="cuda")

        def step():
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()

        step()
        next_step = captured(step).replay if replay else step
        for _ in range(3):
            batch.normal_()
            next_step()
        return {name: tensor.cpu() for name, tensor in model.state_dict().items()}

    with pretend_gpu():
        torch.testing.assert_close(trained(replay=True), trained(replay=False), atol=0, rtol=0)


def test_a_card_holds_the_bytes_of_its_live_tensors_and_fills_up():
    with pretend_gpu(memory=1000, devices=2) as gpu:
        view = torch.zeros(200).to("cuda:1")[:10]
        assert gpu.held == [0, 800]
        assert torch.cuda.mem_get_info("cuda:1") == (200, 1000)
        with pytest.raises(torch.OutOfMemoryError):
            torch.zeros(100, device="cuda:1")
        del view
        assert (gpu.held, gpu.peak) == ([0, 0], [0, 800])
