import functools
import gzip
import hashlib
import http.server
import io
import struct
import tarfile
import threading
import tracemalloc

import numpy as np
import pytest

from glassgrad.data import CIFAR10, MNIST, Digits, FashionMNIST

IMAGES = np.arange(3 * 4 * 5, dtype=np.uint8).reshape(3, 4, 5)
PLANES = np.random.default_rng(0).integers(256, size=(3, 32, 32), dtype=np.uint8)
CIFAR_FILES = [*(f"data_batch_{n}.bin" for n in range(1, 6)), "test_batch.bin"]


def idx(values):
    values = np.asarray(values, np.uint8)
    return struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape) + values.tobytes()


def write_mnist(folder, spelling="train-{}-idx{}-ubyte", pack=bytes, images=None):
    for kind, ndim, data in ("images", 3, images or idx(IMAGES)), ("labels", 1, idx([7, 0, 9])):
        path = folder / spelling.format(kind, ndim)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pack(data))
    return folder


def write_cifar_archive(folder, names=CIFAR_FILES):
    with tarfile.open(folder / "cifar-10-binary.tar.gz", "w:gz") as archive:
        for label, name in enumerate(names):
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = 3073
            archive.addfile(member, io.BytesIO(bytes([label]) + PLANES.tobytes()))
    return folder / "cifar-10-binary.tar.gz"


def test_the_digits_are_split_with_nothing_lost_or_shared():
    (train, _), (test, labels) = Digits()[:], Digits(train=False)[:]
    assert (train.shape, test.shape) == ((1347, 1, 8, 8), (450, 1, 8, 8))
    assert len(np.unique(np.concatenate([train.numpy(), test.numpy()]), axis=0)) == 1797
    assert (test.min().item(), test.max().item(), set(labels.tolist())) == (0, 1, set(range(10)))


@pytest.mark.parametrize(
    ("spelling", "pack"),
    [
        ("train-{}-idx{}-ubyte", bytes),
        ("train-{}-idx{}-ubyte.gz", gzip.compress),
        ("train-{}-idx{}-ubyte.gz", bytes),
        ("train-{}.idx{}-ubyte", bytes),
        ("train-{0}-idx{1}-ubyte/train-{0}-idx{1}-ubyte", bytes),
        ("MNIST/raw/train-{}-idx{}-ubyte", bytes),
    ],
)
def test_idx_files_load_however_they_were_unpacked(tmp_path, spelling, pack):
    images, labels = MNIST(write_mnist(tmp_path, spelling, pack))[:]
    assert (images.dtype, labels.dtype, labels.tolist()) == (np.float32, np.int64, [7, 0, 9])
    np.testing.assert_allclose(images.numpy(), IMAGES[:, None] / 255, rtol=1e-6)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"t10k-images.*download=True"):
        MNIST(write_mnist(tmp_path), train=False)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (idx(IMAGES)[:-1], "cut short"),
        (idx(IMAGES)[:6], "cut short"),
        (gzip.compress(idx(IMAGES))[:-20], "cut short"),
        (gzip.compress(idx(IMAGES))[:-8] + bytes(8), "damaged"),
        (idx(IMAGES) + b"\0", "longer"),
        (idx([1, 2, 3]), "not an IDX file"),
        (b"<html>Not found</html>", "not an IDX file"),
        (struct.pack(">4I", 0x803, 2**31, 2**31, 2**31), "limit"),
    ],
    ids=range(8),
)
def test_a_bad_idx_file_is_named(tmp_path, images, message):
    with pytest.raises(ValueError, match=f"train-images-idx3-ubyte.*{message}"):
        MNIST(write_mnist(tmp_path, images=images))


def test_a_false_header_takes_no_memory(tmp_path):
    write_mnist(tmp_path, images=struct.pack(">4I", 0x803, 1000, 1000, 1000))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="cut short"):
            MNIST(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_images_and_labels_must_be_as_many(tmp_path):
    with pytest.raises(ValueError, match="2 train images but 3 labels"):
        MNIST(write_mnist(tmp_path, images=idx(IMAGES[:2])))


@pytest.mark.parametrize("folder", ["", "cifar-10-batches-bin", None])
def test_cifar_loads_from_its_files_or_their_archive(tmp_path, folder):
    if folder is None:
        write_cifar_archive(tmp_path)
    else:
        (tmp_path / folder).mkdir(exist_ok=True)
        for label, name in enumerate(CIFAR_FILES):
            (tmp_path / folder / name).write_bytes(bytes([label]) + PLANES.tobytes())
    assert CIFAR10(tmp_path)[:][1].tolist() == [0, 1, 2, 3, 4]
    image, label = CIFAR10(tmp_path, train=False)[0]
    assert label == 5
    np.testing.assert_allclose(image.numpy(), PLANES / 255, rtol=1e-6)


@pytest.mark.parametrize(("data", "message"), [(bytes(3000), "cut"), (b"\x20" * 3073, "past 9")])
def test_a_bad_cifar_file_is_named(tmp_path, data, message):
    (tmp_path / "test_batch.bin").write_bytes(data)
    with pytest.raises(ValueError, match=rf"test_batch\.bin.*{message}"):
        CIFAR10(tmp_path, train=False)


@pytest.mark.parametrize("damage", [lambda data: data[:500], lambda data: data[:-8] + bytes(8)])
def test_a_damaged_cifar_archive_is_named(tmp_path, damage):
    path = write_cifar_archive(tmp_path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=r"tar\.gz is damaged"):
        CIFAR10(tmp_path)


def test_cifars_pickles_are_not_read(tmp_path):
    write_cifar_archive(tmp_path, ["data_batch_1"])
    with pytest.raises(ValueError, match="binary version"):
        CIFAR10(tmp_path)


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Points a data set at a server on loopback that serves `tmp_path`, with its checksums."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(kind):
        sums = {p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in tmp_path.glob("*.gz")}
        monkeypatch.setattr(kind, "url", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(kind, "checksums", sums)

    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield publish
        server.shutdown()


@pytest.mark.parametrize(("kind", "count"), [(MNIST, 3), (FashionMNIST, 3), (CIFAR10, 5)])
def test_a_download_shows_progress_and_happens_once(tmp_path, publish, capsys, kind, count):
    write_cifar_archive(write_mnist(tmp_path, "train-{}-idx{}-ubyte.gz", gzip.compress))
    publish(kind)
    assert len(kind(tmp_path / "new/home", download=True)) == count
    assert "100%" in capsys.readouterr().err
    assert len(kind(tmp_path / "new/home", download=True)) == count
    assert "GET" not in capsys.readouterr().err


def test_two_sets_with_the_same_file_names_share_a_root(tmp_path, publish):
    write_mnist(tmp_path, "train-{}-idx{}-ubyte.gz", gzip.compress)
    publish(MNIST)
    MNIST(tmp_path / "home", download=True)
    with pytest.raises(FileNotFoundError):
        FashionMNIST(tmp_path / "home")


def test_a_download_with_the_wrong_checksum_is_not_kept(tmp_path, publish):
    write_mnist(tmp_path, "train-{}-idx{}-ubyte.gz", gzip.compress)
    publish(MNIST)
    write_mnist(tmp_path, "train-{}-idx{}-ubyte.gz", gzip.compress, idx(IMAGES + 1))
    with pytest.raises(ValueError, match="SHA256"):
        MNIST(tmp_path / "home", download=True)
    assert not [path for path in (tmp_path / "home").rglob("*") if path.is_file()]
