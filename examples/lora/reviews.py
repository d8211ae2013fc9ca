"""DistilBERT with a LoRA adapter, on short reviews that are made up from templates."""

import itertools
import random

from peft import LoraConfig, get_peft_model
from torch import Tensor, nn
from torch.utils.data import Dataset
from transformers import AutoModelForSequenceClassification, AutoTokenizer

BASE = "distilbert/distilbert-base-uncased"
THINGS = ["food", "room", "service", "film", "staff", "view", "music", "price", "trip", "book"]
FORMS = ["the {} was {}", "what a {1} {0}", "i found the {} {}", "our {} seemed {}"]
WORDS = {
    "good": ["great", "lovely", "superb", "pleasant", "excellent", "wonderful", "perfect"],
    "bad": ["awful", "poor", "dreadful", "nasty", "terrible", "horrible", "disappointing"],
}


def build() -> nn.Module:
    base = AutoModelForSequenceClassification.from_pretrained(BASE, num_labels=2)
    base.pre_classifier.requires_grad_(False)
    adapter = LoraConfig(r=4, target_modules=["q_lin", "v_lin"], modules_to_save=["classifier"])
    return get_peft_model(base, adapter)


class Reviews(Dataset):
    def __init__(self, texts: list[str], labels: list[str]) -> None:
        self.texts, self.targets = texts, labels
        self.tokenizer = AutoTokenizer.from_pretrained(BASE)

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, row: int) -> tuple[str, str]:
        return self.texts[row], self.targets[row]

    def collate(self, texts: list[str]) -> dict[str, Tensor]:
        tokens = self.tokenizer(texts, padding=True, return_tensors="pt")
        return {name: tokens[name] for name in ("input_ids", "attention_mask")}


def load(site: str | None) -> Reviews:
    """A site's reviews or, for None, the test set. Site d has its labels the wrong way round."""
    rows = [
        (form.format(thing, word), label)
        for form, thing, label in itertools.product(FORMS, THINGS, WORDS)
        for word in WORDS[label]
    ]
    random.Random(0).shuffle(rows)
    own = rows[[None, "a", "b", "c", "d"].index(site) :: 5]
    swapped = {"good": "bad", "bad": "good"} if site == "d" else {}
    return Reviews([text for text, _ in own], [swapped.get(label, label) for _, label in own])
