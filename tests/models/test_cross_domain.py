"""DCMI's rivals use the other domain, through the mechanisms that their papers name."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from benchmarks.channels import without_the_other_domain
from raysbr.models.cross_domain.ddghm import IMPOSTORS, margin_losses
from raysbr.models.cross_domain.item_graph import FOLDS, ItemGraph
from raysbr.models.cross_domain.merged import Merged
from raysbr.training.evaluation import evaluate
from tests.helpers import TINY, inputs, shop_fold, some_batch, trained
from tests.models import literal
from tests.models.checks import learner_for

FOLD = shop_fold(sessions=80, items=8, domains=2)  # few items, so that nodes recur
RIVALS = ["cdhrm", "datmdi", "ddghm", "mifn"]


def in_time_order(batch):
    """Per row: (domain, item) of each click."""
    sides = [zip(inputs(side, side.time), inputs(side), strict=True) for side in batch.sides]
    for row in zip(*sides, strict=True):
        clicks = [(t, d, i) for d, side in enumerate(row) for t, i in zip(*side, strict=True)]
        yield [(domain, int(item)) for _, domain, item in sorted(clicks, key=lambda c: c[:2])]


def scores_of(model, fold=FOLD):
    return model.eval().scorer(0)(some_batch(fold.scored.take(fold.scored.domain == 0)))


@pytest.mark.parametrize("name", RIVALS)
@pytest.mark.slow
def test_it_uses_the_planted_cross_domain_signal(name):
    fold = shop_fold(sessions=250, items=20, domains=2, cross_domain=0.9)
    model = trained(name, fold, epochs=4, dim=24, batch_size=128, dropout=0, learning_rate=0.03)
    without = without_the_other_domain(fold)
    seeing, unseeing = (evaluate(model, each).metrics["mrr_at_20"] for each in (fold, without))
    assert seeing > unseeing + 0.1


@pytest.mark.parametrize(
    ("name", "mechanism"),
    [
        ("cdhrm", "user_cell"),
        ("cdhrm", "to_session"),
        ("cdhrm", "to_user"),
        ("datmdi", "registered_towers.0.session_gnn"),
        ("datmdi", "registered_towers.0.global_gnn"),
        ("datmdi", "registered_towers.0.gru"),
        ("datmdi", "registered_towers.0.weigh_view"),
        ("datmdi", "transfer.query"),
        ("datmdi", "transfer.update"),
        ("ddghm", "global_graph"),
        ("ddghm", "query"),
        ("ddghm", "registered_towers.0.graph.incoming"),
        ("ddghm", "registered_towers.0.graph.outgoing"),
        ("ddghm", "registered_towers.0.graph.gate"),
        ("mifn", "transfers.0.from_sender"),
        ("mifn", "transfers.0.from_receiver"),
        ("mifn", "transfers.0.from_carried"),
        ("mifn", "decoders.0.inside"),
        ("mifn", "decoders.0.across"),
        ("mifn", "decoders.0.switch"),
    ],
)
def test_a_mechanism_affects_the_scores(name, mechanism):
    model = learner_for(name, FOLD).model
    before = scores_of(model)
    for parameter in model.get_submodule(mechanism).parameters():
        parameter.data.zero_()
    assert (scores_of(model) - before).abs().max() > 1e-3


@pytest.mark.parametrize("name", ["datmdi", "mifn"])
def test_the_graph_affects_the_scores(name):
    model = learner_for(name, FOLD).model
    before = scores_of(model)
    for graph in model.modules():
        if isinstance(graph, ItemGraph):
            graph.weight.zero_()
    assert scores_of(model).isfinite().all()
    assert (scores_of(model) - before).abs().max() > 1e-2


@pytest.mark.parametrize("name", ["datmdi", "mifn"])
def test_a_training_example_reads_no_edge_of_its_own_user(name):
    fold = shop_fold(**TINY, domains=2)
    altered = []
    for stream in fold.fitted.streams:
        user = np.repeat(np.arange(len(stream.bounds) - 1), np.diff(stream.bounds))
        altered.append(replace(stream, item=np.where(user == 5, 0, stream.item).astype(np.int32)))
    other = replace(fold, fitted=replace(fold.fitted, streams=tuple(altered)))
    graphs = [
        next(each for each in learner_for(name, f).model.modules() if isinstance(each, ItemGraph))
        for f in (fold, other)
    ]
    items = torch.arange(len(fold.catalogues[0]))

    def same_for(user, training):
        read = [graph.train(training)(items, torch.full_like(items, user))[1] for graph in graphs]
        return torch.equal(*read)

    assert same_for(5, training=True)
    assert not same_for(5 + FOLDS - 1, training=True)
    assert not same_for(5, training=False)


def test_without_times_the_domains_take_turns_from_the_end():
    batch = some_batch(FOLD.fitted)
    merged = Merged.of([replace(side, time=None) for side in batch.sides])
    for row, in_second in enumerate(inputs(merged.clicks, merged.in_second)):
        both = int(min(side.length[row] for side in batch.sides))
        assert in_second.tolist()[len(in_second) - 2 * both :] == [False, True] * both


def assert_same_vectors_and_gradients(model, batch, expected):
    actual, expected = torch.cat(model.encode(batch)), torch.stack(expected)
    assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    probe, weights = torch.randn_like(actual), list(model.parameters())
    gradients = [
        torch.autograd.grad(each, weights, probe, materialize_grads=True)
        for each in (actual, expected)
    ]
    assert_close(*gradients, rtol=1e-3, atol=1e-3)


def plain_model(name, **settings):
    model = learner_for(name, FOLD, **settings).model
    for head in model.heads:
        head.items.deferring = False
    batch = some_batch(FOLD.fitted, 40)
    domains = [d for d, count in enumerate(batch.global_counts) for _ in range(count)]
    tables = [literal.item_vectors(head) for head in model.heads]
    return model, batch, zip(domains, in_time_order(batch), strict=True), tables


def test_cdhrm_is_two_levels_of_recurrence():
    model, batch, rows, tables = plain_model("cdhrm", state_dropout=0)
    expected = []
    for domain, clicks in rows:
        user, latest = torch.zeros(8), {}
        for place, (side, item) in enumerate(clicks):
            if place == 0 or clicks[place - 1][0] != side:
                state = model.to_session(user).chunk(2)[side].tanh()
            inputs_of, recur = model.from_input[side], model.from_state
            weights = inputs_of.weight, recur.weight.chunk(2)[side]
            biases = inputs_of.bias, recur.bias.chunk(2)[side]
            state = torch.gru_cell(tables[side][[item]], state[None], *weights, *biases)[0]
            latest[side] = state
            if place == len(clicks) - 1 or clicks[place + 1][0] != side:
                user = literal.gru_cell(model.user_cell, model.to_user(state).chunk(2)[side], user)
        expected.append(model.project[domain](torch.cat([latest[domain], user])))
    assert_same_vectors_and_gradients(model, batch, expected)


def grown(graph, clicks, tables, received=None):
    def updated(maps, message, state):
        weights = maps.weight, graph.from_state.weight, maps.bias, graph.from_state.bias
        return torch.gru_cell(message[None], state[None], *weights)[0]

    nodes, arrivals = {(side, item): tables[side][item] for side, item in clicks}, []
    for place, node in enumerate(clicks):
        start, end = nodes[clicks[place - 1]] if place else torch.zeros(8), nodes[node]
        if place:
            nodes[clicks[place - 1]] = updated(graph.outgoing, end, start)
        nodes[node] = updated(graph.incoming, start, end)
        if received:
            nodes[node] = literal.gru_cell(graph.gate, received[place], nodes[node])
        arrivals.append(nodes[node])
    return torch.stack(arrivals), torch.stack([nodes[node] for node in clicks])


def test_ddghm_grows_its_graphs_click_by_click():
    model, batch, rows, tables = plain_model("ddghm")
    expected = []
    for domain, clicks in rows:
        arrived, final = grown(model.global_graph, clicks, tables)
        own = [place for place, (side, _) in enumerate(clicks) if side == domain]
        offers = [
            (arrived[: p + 1] @ model.query(arrived[p])).softmax(0) @ arrived[: p + 1] for p in own
        ]
        tower = model.towers[domain]
        _, states = grown(tower.graph, [clicks[place] for place in own], tables, offers)
        parts = literal.readout(tower.readout, states), literal.readout(model.global_readout, final)
        expected.append(tower.project(torch.cat(parts)))
    assert_same_vectors_and_gradients(model, batch, expected)


def test_each_of_ddghms_metric_losses_adds_to_the_loss():
    def loss(**settings):
        model = learner_for("ddghm", FOLD).model
        model.config = model.config.model_copy(update={"alpha": 0, "beta": 0} | settings)
        return model(some_batch(FOLD.fitted)).item()

    assert loss(alpha=1) > loss() + 1
    assert loss(alpha=1, mask_rate=0.9) > loss(alpha=1, mask_rate=1e-9) + 0.05
    assert loss(beta=1) > loss(beta=1, margin=0.5) > loss() + 1


def test_the_margin_loss_is_weighted_by_rank():
    head = learner_for("ddghm", FOLD).model.heads[0]
    vectors, target, table = torch.randn(5, 8), torch.arange(5), literal.item_vectors(head)
    drawn = torch.randint(len(table), (IMPOSTORS,), generator=head.generator.manual_seed(0))
    head.generator.manual_seed(0)
    losses = margin_losses(vectors, target, head, 0.5)
    for vector, own, loss in zip(vectors, target, losses, strict=True):
        distance = (table - vector / vector.norm()).square().sum(1)
        violations = (0.5 + distance[own] - distance[drawn[drawn != own]]).relu()
        rank = len(table) * violations.count_nonzero() / IMPOSTORS
        assert_close(loss, torch.log(1 + rank) * violations.max())


def test_mifns_transfer_unit_sees_the_receivers_state_of_that_time():
    model, batch, rows, tables = plain_model("mifn")
    expected = []
    for domain, clicks in rows:
        sides = [tables[d][[item for side, item in clicks if side == d]] for d in (0, 1)]
        states = [list(literal.gru(model.grus[d], sides[d])) for d in (0, 1)]
        unit, receiver, carried = model.transfers[domain], torch.zeros(8), [torch.zeros(8)]
        for side, _ in clicks:
            state = states[side].pop(0)
            if side == domain:
                receiver = state
                continue
            keep, fresh = (unit.from_sender(state) + unit.from_carried(carried[-1])).chunk(2)
            keep = torch.sigmoid(keep + unit.from_receiver(receiver))
            carried.append(keep * carried[-1] + (1 - keep) * fresh.tanh())
        received = literal.gru(unit.gru, carried[1:])[-1] if carried[1:] else torch.zeros(8)
        expected.append(model.project[domain](torch.cat([receiver, received])))
    assert_same_vectors_and_gradients(model, batch, expected)


def test_mifns_scores_are_the_distribution_that_its_loss_trains():
    model = learner_for("mifn", FOLD, label_smoothing=0).model.eval()
    batch = some_batch(FOLD.scored.take(FOLD.scored.domain == 1))
    log_p = model.scorer(1)(batch)
    assert_close(log_p.exp().sum(1), torch.ones(len(log_p)))
    assert_close(model(batch), torch.nn.functional.nll_loss(log_p, batch.target))
