"""The papers' equations for one session at a time, with dense matrices and loops."""

import math

import torch
import torch.nn.functional as F


def gnn(block, embed, items):
    nodes = list(dict.fromkeys(items.tolist()))
    alias = [nodes.index(item) for item in items.tolist()]
    edges = torch.zeros(len(nodes), len(nodes))
    for start, end in zip(alias, alias[1:], strict=False):  # noqa: RUF007
        edges[start, end] += 1
    outgoing = edges / edges.sum(1, keepdim=True).clamp(min=1)
    incoming = edges.T / edges.sum(0)[:, None].clamp(min=1)
    state = embed(torch.tensor(nodes, dtype=torch.long))
    for _ in range(block.steps):
        message = torch.cat([block.incoming(incoming @ state), block.outgoing(outgoing @ state)], 1)
        weights = block.from_input.weight, block.from_state.weight
        state = torch.gru_cell(
            message, state, *weights, block.from_input.bias, block.from_state.bias
        )
    return state[alias]


def attention(block, state, context):
    return block.weigh(torch.sigmoid(block.from_local(context) + block.from_state(state)))


def readout(block, states):
    if not len(states):
        return torch.zeros(2 * states.shape[1])
    local = states[-1]
    weights = [attention(block, h, local) for h in states]
    return torch.cat([local, sum(w * h for w, h in zip(weights, states, strict=True))])


def fusion(block, own, others):
    if not block.unit_length:
        return joined(block, own, others, 0)
    directions = [F.normalize(each, dim=0) for each in (own, *others)]
    return own.norm() * joined(block, directions[0], directions[1:], 2)


def joined(block, own, others, head_start):
    if block.kind == "concat":
        return block.project(torch.cat([own, *others]))
    if block.kind == "mean":
        return (own + sum(others)) / (1 + len(others))
    if block.kind == "max":
        return torch.stack([own, *others]).max(0).values
    assert {len(maps) for maps in block.from_others} == {2 if block.kind == "bilinear" else 1}
    terms = [maps(other) for maps, other in zip(block.from_others, others, strict=True)]
    gate = torch.sigmoid(block.from_own(own) + sum(terms) + head_start)
    return gate * own + (1 - gate) * sum(others)


def item_vectors(head):
    weight = head.items.weight
    return F.normalize(weight, dim=1) if head.config.scoring == "cosine" else weight


def with_input(head, vector, items):
    weights = head.skip.log_weight[: len(items)].flip(0).softmax(0)
    parts = [weights @ item_vectors(head)[items], vector]
    if head.config.scoring == "cosine":
        parts = [F.normalize(part, dim=0) for part in parts]
    return parts[0] + head.skip.log_encoder_weight.exp() * parts[1]


def logits(head, vector, items=()):
    if head.skip and len(items):
        vector = with_input(head, vector, items)
    if head.config.scoring == "cosine":
        vector = head.config.scale * F.normalize(vector, dim=0)
    scores = item_vectors(head) @ vector
    newest_first = [int(item) for item in items][::-1]
    for item in set(newest_first) if head.bonus else ():
        bonus = repeat_bonus(head.bonus, head.items.weight[item], vector, item, newest_first)
        scores = scores + bonus * F.one_hot(torch.tensor(item), len(scores))
    return scores


def repeat_bonus(block, embedding, vector, item, newest_first):
    def gap(back):
        earlier = newest_first[back + 1 :]
        return (
            earlier.index(newest_first[back]) + 1
            if earlier and newest_first[back] in earlier
            else 0
        )

    back, length = newest_first.index(item), len(newest_first)
    of_item = [back, newest_first.count(item) - 1, newest_first[::-1].index(item), gap(back)]
    of_input = [
        length - 1,
        length - len(set(newest_first)),
        newest_first.count(newest_first[0]) - 1,
    ]
    of_input += [gap(back) for back in range(4)]
    cosine = F.cosine_similarity(embedding, vector, dim=0)
    hidden = block.from_numbers(torch.stack([4 * cosine - 2, block.popularity[item]]))
    hidden = hidden + block.from_item[range(4), of_item].sum(0)
    hidden = hidden + block.from_input[range(7), of_input].sum(0)
    return 10 * block.by_back[back] + 3 * hidden.relu() @ block.weigh


def main_loss(head, scores, target):
    return F.cross_entropy(scores, target, label_smoothing=head.config.label_smoothing)


def dwell_buckets(times):
    gaps = [min((b - a) / 1e6, 600) for a, b in zip(times, times[1:], strict=False)]  # noqa: RUF007
    if not gaps:
        return [19]
    return [int(2 * math.log2(1 + gap)) for gap in [*gaps, sum(gaps) / len(gaps)]]


def srgnn(model, items):
    states = gnn(model.gnn, lambda nodes: item_vectors(model.head)[nodes], items)
    return model.project(readout(model.readout, states))


def srgtm(model, items, times, group):
    config, buckets = model.config, dwell_buckets(times.tolist())
    states = gnn(model.gnn, lambda nodes: item_vectors(model.head)[nodes], items)
    if config.dwell == "weight":
        states = states * model.dwell_log_weight[buckets].exp()[:, None]
    if config.positions != "none":
        places = list(range(len(items)))
        states = states + model.positions[places[::-1] if config.positions == "reverse" else places]
    inner = query = model.project(readout(model.readout, states))
    if not config.memory:
        return inner
    if config.dwell == "query":
        query = model.project(readout(model.readout, states + model.dwell_embeddings[buckets]))
    memory = model.memory
    entries = memory.values[(memory.group >= 0) & (memory.group != group)]
    if not len(entries):
        return inner
    nearest = F.cosine_similarity(entries, query[None]).topk(min(config.neighbors, len(entries)))
    outer = (config.intensity * nearest.values).softmax(0) @ entries[nearest.indices]
    return fusion(model.fusion, inner, [outer])


def cross_attention(block, states, others):
    enhanced = []
    for v in states:
        e = F.leaky_relu(v * block.multiplied(others) + v + block.added(others))
        enhanced.append((e.softmax(0) * e).sum(0))
    return torch.stack(enhanced)


def kl(p, q):
    return (p * (p / q).log()).sum()


def divergence(model, sessions):
    def distribution(side, session):
        tower = model.towers[side]
        return logits(tower.head, tower.decode(session))[top[side]].softmax(0)

    top = [slice(None)] * 2
    top = [distribution(d, sessions[d]).topk(model.config.candidates).indices for d in (0, 1)]
    means = [item_vectors(model.towers[d].head)[top[d]].mean(0) for d in (0, 1)]
    total = F.cosine_similarity(*means, dim=0)
    clean = [distribution(d, sessions[d]) for d in (0, 1)]
    if model.config.divergence == "literal":
        return total + kl(*clean)
    for side in (0, 1):
        other = sessions[1 - side].detach().requires_grad_()
        p = distribution(1 - side, other)
        [gradient] = torch.autograd.grad(-(p * p.log()).sum(), other)
        push = 0.1 * sessions[side].norm().detach() * gradient / gradient.norm()
        total = total + kl(clean[side], distribution(side, sessions[side] + push))
    return total


def dcmi_loss(model, examples):
    """Each example is (domain, [items of A, items of B], target, user)."""
    config, main, pairs = model.config, {0: [], 1: []}, []
    for domain, sides, target, user in examples:
        states, sessions = {}, {}
        for side, tower in model.towers.items():
            states[side] = gnn(tower.gnn, item_vectors(tower.head).__getitem__, sides[side])
            sessions[side] = tower.readout and readout(tower.readout, states[side])
        tower, vector, others = model.towers[domain], sessions[domain], []
        if len(sides[1 - domain]):
            pairs.append((sessions, user))
            if config.contrastive:
                others.append(tower.common(sessions[1 - domain]))
            if config.attention:
                enhanced = cross_attention(tower.attend, states[domain], states[1 - domain])
                others.append(readout(tower.enhanced_readout, enhanced))
        if others:
            vector = fusion(tower.fusion, vector, others)
        scores = logits(tower.head, tower.decode(vector), sides[domain])
        main[domain].append(main_loss(tower.head, scores, target))

    loss = sum(sum(each) / len(each) for each in main.values() if each)
    for sessions, user in pairs:
        if config.contrastive:
            rivals = [sessions[1]] + [other[1] for other, owner in pairs if owner != user]
            similar = (
                F.cosine_similarity(sessions[0][None], torch.stack(rivals)) / config.tau
            ).exp()
            loss = loss - config.alpha * (similar[0] / similar.sum()).log() / len(pairs)
        if config.has_divergence:
            loss = loss + config.beta * divergence(model, sessions) / len(pairs)
    return loss


def gru_cell(cell, inputs, state):
    maps = cell.from_input, cell.from_state
    weights = [each.weight for each in maps] + [each.bias for each in maps]
    return torch.gru_cell(inputs[None], state[None], *weights)[0]


def gru(block, inputs):
    states = [torch.zeros(block.cell.from_state.in_features)]
    for each in inputs:
        states.append(gru_cell(block.cell, each, states[-1]))
    return torch.stack(states)[1:]
