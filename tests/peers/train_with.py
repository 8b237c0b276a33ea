"""One of two ranks that train a tiny model, then resume it. It runs in the peers' environment, beside `batches.py`."""

import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from batches import batches, loss_of
from torch.utils.data import DataLoader, DistributedSampler

from corpus_assets.samples import open_build

BATCH, RANKS, SAVED_AT = 8, 2, 5


def train(rank, resume):
    torch.manual_seed(100 * resume + rank)
    data = open_build("data/c/latest").dataset("train", seq_length=32, seed=7, epochs=2)
    layers = torch.nn.Embedding(512, 16), torch.nn.Dropout(0.1), torch.nn.Linear(16, 512)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
    optimizer, first = torch.optim.Adam(model.parameters(), 0.02), 0
    if resume:
        first, weights, moments, dice = torch.load(f"{rank}.pt")
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
        torch.set_rng_state(dice)
    losses, seen = [], []
    for step, batch in enumerate(batches(data, first, BATCH, rank, RANKS), first):
        loss = loss_of(model(batch["input_ids"]), batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        seen.append(batch["labels"].tolist())
        if step + 1 == SAVED_AT:
            torch.save((step + 1, model.state_dict(), optimizer.state_dict(), torch.get_rng_state()), f"{rank}.pt")
    return {"losses": losses, "seen": seen}


if __name__ == "__main__":
    rank = int(sys.argv[1])
    dist.init_process_group("gloo", Path("meeting").absolute().as_uri(), rank=rank, world_size=RANKS)
    found = {"whole": train(rank, False), "resumed": train(rank, True)}
    data = open_build("data/c/latest").dataset("train", seq_length=32)
    sampler = DistributedSampler(data, drop_last=True)
    spawned = DataLoader(data, 4, sampler=sampler, num_workers=1, multiprocessing_context="spawn")
    found["sampled"] = [*zip(sampler, torch.cat([batch["labels"] for batch in spawned]).tolist(), strict=True)]
    Path(f"{rank}.json").write_text(json.dumps(found))
    dist.destroy_process_group()
