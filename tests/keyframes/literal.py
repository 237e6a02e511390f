"""The paper's algorithm as printed, on the libraries that it names. The oracle and the baseline."""

import numpy as np
import torch
from PIL import Image
from scipy.stats import gaussian_kde
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics.pairwise import cosine_distances
from transformers import AutoImageProcessor, AutoModel


def literal_peak(values):
    grid = np.linspace(values.min(), values.max(), 1000)
    return grid[gaussian_kde(values)(grid).argmax()]


def literal_clusters(features, times, beta=0.9):
    """Returns {medoid: members} and the threshold."""
    visual = cosine_distances(features)
    visual = (visual + visual.T) / 2
    temporal = np.abs(times[:, None] - times[None, :]) / (times.max() - times.min())
    threshold = literal_peak(visual[np.triu_indices(len(times), 1)]) + 0.15
    labels = AgglomerativeClustering(
        n_clusters=None, metric="precomputed", linkage="average", distance_threshold=threshold
    ).fit_predict(beta * visual + (1 - beta) * temporal)

    for frame in range(len(times)):
        others = [label for label in dict.fromkeys(labels) if label != labels[frame]]
        if others and (labels == labels[frame]).sum() == 1:
            labels[frame] = min(others, key=lambda label: visual[frame, labels == label].mean())

    clusters = [np.flatnonzero(labels == label).tolist() for label in set(labels)]
    medoids = [min(members, key=lambda i: visual[i, members].mean()) for members in clusters]
    return dict(zip(medoids, clusters, strict=True)), threshold


class LoopEncoder:
    """Lines 2 to 6 of Algorithm 1: one whole frame at a time, in float32."""

    def __init__(self, names, alpha=0.6):
        self.weights = (1 - alpha, alpha)
        self.models = [AutoModel.from_pretrained(name, dtype=torch.float32) for name in names]
        self.processors = [AutoImageProcessor.from_pretrained(name) for name in names]

    @torch.inference_mode()
    def encode(self, frames):
        rows = []
        for frame in frames:
            image = Image.fromarray(frame).resize((224, 224), Image.Resampling.BICUBIC)
            parts = []
            for weight, model, processor in zip(
                self.weights, self.models, self.processors, strict=True
            ):
                inputs = processor(
                    images=image, do_resize=False, do_center_crop=False, return_tensors="pt"
                )
                vector = model(**inputs).pooler_output.flatten()
                parts.append(weight * vector / vector.norm())
            rows.append(torch.cat(parts))
        return torch.stack(rows).double().numpy()


def as_dict(keyframes):
    return dict(zip(keyframes.indices.tolist(), keyframes.clusters, strict=True))


def scene_features(sizes, seed=0, noise=0.3, width=64):
    """Features of consecutive scenes with these numbers of frames, and each frame's scene."""
    random = np.random.default_rng(seed)
    scenes = np.repeat(np.arange(len(sizes)), sizes)
    centres = random.standard_normal((len(sizes), width))
    return centres[scenes] + noise * random.standard_normal((len(scenes), width)), scenes
