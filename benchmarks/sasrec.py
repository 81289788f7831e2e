"""RecTools' SASRec for events.py, which runs this with a Python that has RecTools.

    python benchmarks/sasrec.py FOLDER SECONDS

It reads FOLDER/task.pickle, which holds only built-in types, and writes FOLDER/found.npz: the
vectors of the items and of both splits' users at the epoch with the best NDCG on validation.
"""

import json
import pickle
import sys
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.callbacks import LambdaCallback
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rectools.models.nn.transformers.lightning import TransformerLightningModule

LENGTH = 50
# RecBole's published configuration. The learning rate is also RecTools' default.
SETTINGS = {
    "loss": "softmax",
    "n_blocks": 2,
    "n_heads": 2,
    "n_factors": 64,
    "dropout_rate": 0.5,
    "session_max_len": LENGTH,
    "lr": 0.001,
}
EVENTS_A_STEP = 512  # small steps, so that a short budget still holds thousands of them
PATIENCE = 10  # epochs


def by_length(sessions):
    """Groups of rows of like length, each with the columns that are not all padding."""
    lengths = (sessions != 0).sum(1)
    for rows in lengths.argsort().chunk(4):
        yield rows, slice(-max(int(lengths[rows].max()), 1), None)


class Unpadded(TransformerLightningModule):
    """RecTools' softmax loss, without the work on padding, which is most of it in short logs."""

    def loss_of(self, batch):
        items, total = self.torch_model.item_model.get_all_embeddings(), 0
        for group in by_length(batch["x"]):
            vectors = self.torch_model.encode_sessions({"x": batch["x"][group]}, items)
            targets = batch["y"][group]
            logits = vectors[targets != 0] @ items.T
            total += torch.nn.functional.cross_entropy(
                logits, targets[targets != 0], reduction="sum"
            )
        return total / (batch["y"] != 0).sum()

    def training_step(self, batch, batch_idx):
        if self.global_step == 0:  # without dropout, the two losses are the same number
            self.eval()
            with torch.no_grad():
                theirs = self.loss_calculator(self.get_batch_logits(batch), batch["y"], batch["yw"])
                torch.testing.assert_close(self.loss_of(batch), theirs)
            self.train()
        return self.loss_of(batch)


def windows(histories):
    """RecTools learns only from the end of a history, so a long one is cut into several."""
    for items in histories:
        for end in range(len(items), 1, -LENGTH):
            yield items[max(end - LENGTH - 1, 0) : end]


@torch.no_grad()
def vectors_of(model, histories, item_count):
    """Those of the users and of the catalogue. An item that the model never saw has NaN."""
    known = model.data_preparator.get_known_item_ids().astype(int)
    tokens = np.zeros(item_count, int)
    tokens[known] = model.data_preparator.get_known_items_sorted_internal_ids()
    sessions = np.zeros((len(histories), LENGTH), int)
    for session, history in zip(sessions, histories, strict=True):
        newest = tokens[history][tokens[history] != 0][-LENGTH:]
        session[LENGTH - len(newest) :] = newest
    network, sessions = model.torch_model.eval(), torch.from_numpy(sessions)
    items = network.item_model.get_all_embeddings()
    users = torch.empty(len(sessions), items.shape[1])
    for block, out in zip(sessions.split(512), users.split(512), strict=True):
        for group in by_length(block):
            out[group[0]] = network.encode_sessions({"x": block[group]}, items)[:, -1]
    network.train()
    return users.numpy(), np.where(tokens[:, None] != 0, items.numpy()[tokens], np.nan)


def validation_ndcg(model, task):
    users, items = vectors_of(model, task["validation"], task["items"])
    unknown, gains = np.isnan(items[:, 0]), 1 / np.log2(2 + np.arange(task["top"]))
    scores, total = users @ items.T, 0
    for row, left_out, hits in zip(scores, task["left_out"], task["hits"], strict=True):
        row[unknown] = row[left_out] = -np.inf
        top = torch.from_numpy(row).topk(task["top"]).indices.tolist()
        total += gains[[item in hits for item in top]].sum() / gains[: len(hits)].sum()
    return total / len(users)


def main(folder, budget):
    torch.set_num_threads(1)
    seed_everything(0, verbose=False)
    task = pickle.loads((folder / "task.pickle").read_bytes())
    sessions = list(windows(task["train"]))
    frame = pd.DataFrame({Columns.User: range(len(sessions)), Columns.Item: sessions})
    frame = frame.explode(Columns.Item).astype(int).reset_index(drop=True)
    frame[Columns.Datetime], frame[Columns.Weight] = pd.to_datetime(frame.index, unit="s"), 1.0
    curve, fitting, weights = [], [], {}
    started = time.process_time()
    validating = 0

    def after_epoch(trainer, module):
        nonlocal validating
        now = time.process_time()
        fitting.append(now - started - validating)
        curve.append(validation_ndcg(model, task))
        validating += time.process_time() - now
        spent, since_best = time.process_time() - started, len(curve) - 1 - np.argmax(curve)
        if not since_best:
            weights.update({name: one.clone() for name, one in module.state_dict().items()})
        print(f"SASRec, epoch {len(curve)}: {curve[-1]:.4f} at {spent:.0f} s", file=sys.stderr)
        trainer.should_stop = bool(since_best >= PATIENCE or spent + spent / len(curve) > budget)

    def make_trainer():
        quiet = dict.fromkeys(
            ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
        )
        callbacks = [LambdaCallback(on_train_epoch_end=after_epoch)]
        return Trainer(accelerator="cpu", max_epochs=-1, callbacks=callbacks, **quiet)

    batch = round(EVENTS_A_STEP * len(sessions) / (len(frame) - len(sessions)))
    settings = SETTINGS | {"batch_size": batch, "use_key_padding_mask": True}
    model = SASRecModel(**settings, lightning_module_type=Unpadded, get_trainer_func=make_trainer)
    model.fit(Dataset.construct(frame))
    model.lightning_model.load_state_dict(weights)
    best = int(np.argmax(curve))
    ending = "converged" if len(curve) - 1 - best >= PATIENCE else "CUT OFF"
    facts = {
        "seconds": fitting[best],
        "all_seconds": time.process_time() - started,
        "validation": curve[best],
        "curve": curve,
        "settings": settings,
        "budget": f"{ending}: best at epoch {best + 1} of {len(curve)}, {budget:.0f} s allowed",
        "version": f"RecTools {version('rectools')}, PyTorch {version('torch')}",
    }
    users, items = vectors_of(model, task["test"], task["items"])
    tuned = vectors_of(model, task["validation"], task["items"])[0]
    np.savez(
        folder / "found.npz", test=users, validation=tuned, items=items, facts=json.dumps(facts)
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
