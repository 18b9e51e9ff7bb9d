"""A bidirectional LSTM and a transformer layer that tag sentences of different lengths."""

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import BatchSampler, DataLoader, SequentialSampler


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(8, 12, padding_idx=0)
        self.lstm = nn.LSTM(12, 8, num_layers=2, batch_first=True, bidirectional=True)
        self.attention = nn.TransformerEncoderLayer(16, 2, 32, dropout=0.0, batch_first=True)
        self.head = nn.Linear(16, 2)

    def forward(self, words, lengths):
        packed = pack_padded_sequence(self.embedding(words), lengths, True, enforce_sorted=False)
        states, _ = pad_packed_sequence(self.lstm(packed)[0], batch_first=True)
        return self.head(self.attention(states, src_key_padding_mask=words == 0))


def build():
    return Tagger()


def collate(sentences):
    """Each word is tagged with whether the one before it was smaller."""
    words = [torch.tensor(sentence) for sentence in sentences]
    tags = [(sentence > sentence.roll(1)).long() for sentence in words]
    lengths = [len(sentence) for sentence in words]
    return pad_sequence(words, True), lengths, pad_sequence(tags, True, -100)


def train(model):
    rng = np.random.default_rng(0)
    sentences = [rng.integers(1, 8, rng.integers(2, 7)) for _ in range(640)]
    batches = BatchSampler(SequentialSampler(sentences), 16, drop_last=True)
    optimizer, losses = torch.optim.Adam(model.parameters(), lr=0.01), []
    for words, lengths, tags in DataLoader(sentences, batch_sampler=batches, collate_fn=collate):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(words, lengths).transpose(1, 2), tags)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses
