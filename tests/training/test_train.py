import csv
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import timm
import torch
from accelerate import tracking
from PIL import Image, ImageFilter, ImageOps

import leafscout
from leafscout.errors import DataError, OutputError, RecipeError, TrainingError
from leafscout.evaluation import evaluate
from leafscout.training import load_network, load_recipe, loop, train
from leafscout.training.classification import ClassificationTask
from leafscout.training.data import load_training_data
from leafscout.training.hardware import get_device


@pytest.fixture(scope="module")
def run(images, recipe, tmp_path_factory):
    return train([images], tmp_path_factory.mktemp("run"), recipe, epochs=4)


def get_curves(run):
    return [{**epoch, "seconds": 0} for epoch in run.history["network"]]


def read_metrics(directory):
    with (directory / "metrics.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_run_has_a_short_repr_and_the_rows_of_metrics_csv(run):
    assert len(repr(run)) < 400
    assert "<table>" in run._repr_html_()
    rows = [{key: str(value) for key, value in row.items()} for row in run.to_rows()]
    assert rows == read_metrics(run.model_path.parent)
    assert [row["epoch"] for row in rows] == ["1", "2", "3", "4"]


def test_the_loaded_network_predicts_as_the_model_file_does(run, images):
    state = torch.get_rng_state()
    network, model = load_network(run.model_path.parent), leafscout.load(run.model_path)
    assert torch.get_rng_state().equal(state)
    assert network.classes == model.info.classes
    for label in ("healthy", "rust"):
        pixels = np.array(Image.open(images / label / "0.png").resize((32, 32)))
        logits = network(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255)
        assert list(network.classes[logits.argmax()]) == next(model.diagnose(pixels)).labels


def test_a_second_run_in_the_same_directory_is_refused(images, recipe, tmp_path, monkeypatch):
    def start_second_run(*_):
        train([images], tmp_path, recipe, resume=True)

    monkeypatch.setattr(loop, "save_checkpoint", start_second_run)
    with pytest.raises(OutputError, match="another Leafscout command"):
        train([images], tmp_path, recipe, epochs=1)
    with pytest.raises(TrainingError, match="unfinished"):
        load_network(tmp_path)


@pytest.mark.parametrize("option", [{"device": "cuda:99"}, {"device": "gpu"}, {"trackers": ["x"]}])
def test_an_unavailable_device_or_tracker_is_refused_before_loading(option, tmp_path):
    with pytest.raises(TrainingError, match=r"not (available|installed)"):
        train([tmp_path / "missing"], tmp_path / "run", **option)
    assert not (tmp_path / "run").exists()


def test_options_and_a_users_backbone_reach_the_run(
    make_images, recipe, tmp_path, monkeypatch, caplog
):
    events = []

    class RecordingTracker:
        requires_logging_directory = False

        def __init__(self, run_name):
            self.start, self.finish = (partial(events.append, e) for e in (run_name, "finish"))

        def log(self, values, step):
            events.append((step, values["network/epoch"]))

    monkeypatch.setattr(tracking, "get_available_trackers", lambda: ["recording"])
    monkeypatch.setitem(tracking.LOGGER_TYPE_TO_CLASS, "recording", RecordingTracker)
    source = tmp_path / "my_net.py"
    source.write_text(
        "import torch\n"
        "def build(pretrained, size, width):\n"
        "    layer = torch.nn.Conv2d(3, width, 8, 8)\n"
        "    layer.num_features = width\n"
        "    return layer\n"
    )
    network = {"backbone": f"{source}:build", "options": {"width": 5}}
    settings = load_recipe(recipe).apply_changes({"network": network, "epochs": 2})
    data = make_images(tmp_path / "data", 5, {"untreated": (0, 99, 0), "rust": (99, 0, 0)})
    options = {"device": "cpu", "healthy_labels": ["untreated"], "trackers": ["recording"]}
    run = train(data, tmp_path / "run", settings, **options)
    assert events == ["run", (1, 1), (2, 2), "finish"]
    assert load_network(tmp_path / "run").backbone.out_channels == 5
    source.write_text(source.read_text() + "# edited")
    with pytest.raises(TrainingError, match="backbone source"):
        train(data, tmp_path / "run", resume=True)
    assert load_network(tmp_path / "run").backbone.out_channels == 5
    assert "my_net.py has changed" in caplog.text
    assert leafscout.load(run.model_path).info.healthy_labels == ("untreated",)


def test_a_run_leaves_a_model_that_has_learnt(run, images):
    model = leafscout.load(run.model_path)
    assert model.info.labels == ("healthy", "rust")
    # After some sixty steps the hardest image is a toss-up, which rounding decides.
    wrong = [record for record in model.diagnose(images / "rust") if record.labels != ["rust"]]
    assert [record.status for record in wrong] in ([], ["unsure"])
    assert "ok" not in {record.status for record in model.diagnose(images / "not_apple_leaf")}
    assert model.info.figures["test"]["accuracy"] == run.evaluation.to_dict()["accuracy"]
    assert run.report_path.is_file()


def test_the_report_of_a_generated_split_has_no_warning_about_training_images(run):
    assert list(run.evaluation.splits) == ["test"]
    assert "outside any test" not in run.report_path.read_text(encoding="utf-8")


def test_the_saved_split_gives_the_runs_figures_again(run):
    again = evaluate([run.model_path.with_name("split.csv")], run.model_path).to_dict()
    assert again["count"] == run.evaluation.to_dict()["count"] < 25
    assert again["accuracy"] == run.evaluation.to_dict()["accuracy"]


def test_an_image_without_detail_is_never_ok(run, images):
    model = leafscout.load(run.model_path)
    leaf = Image.open(images / "healthy" / "0.png")
    blurred = leaf.filter(ImageFilter.GaussianBlur(8))
    degraded = [
        blurred,
        ImageOps.expand(blurred, (0, 9)),
        leaf.resize((1, 1)),
        leaf.point([0] * 768),
    ]
    assert next(model.diagnose(leaf)).status == "ok"
    assert "ok" not in {record.status for record in model.diagnose(degraded)}


def test_a_killed_run_resumes_to_the_same_model(images, recipe, tmp_path, monkeypatch):
    uninterrupted = train([images], tmp_path / "uninterrupted", recipe)
    save = loop.save_checkpoint

    def save_then_interrupt(path, parts, history):
        save(path, parts, history)
        if len(history) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "save_checkpoint", save_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        train([images], tmp_path / "killed", recipe)
    monkeypatch.undo()
    resumed = train([images], tmp_path / "killed", resume=True)
    assert get_curves(resumed) == get_curves(uninterrupted)
    assert resumed.model_path.read_bytes() == uninterrupted.model_path.read_bytes()
    assert get_curves(train([images], tmp_path / "other", recipe, seed=1)) != get_curves(
        uninterrupted
    )


def test_nothing_is_overwritten(run, images, recipe, make_images, tmp_path):
    directory, before = run.model_path.parent, run.model_path.read_bytes()
    with pytest.raises(OutputError, match="--resume"):
        train([images], directory, recipe)
    with pytest.raises(OutputError, match="not run output"):
        train([images], images, recipe, resume=True)
    with pytest.raises(TrainingError, match=r"other settings \(epochs\)"):
        train([images], directory, epochs=2, resume=True)
    with pytest.raises(TrainingError, match="other images or labels"):
        train([make_images(tmp_path, 5)], directory, resume=True)
    assert run.model_path.read_bytes() == before


@pytest.mark.parametrize(("count_per_class", "batch_size"), [(2, 32), (4, 2), (4, 5)])
def test_tiny_sets_and_odd_batches_train(
    make_images, recipe, tmp_path, count_per_class, batch_size
):
    settings = load_recipe(recipe).apply_changes({"batch_size": batch_size, "epochs": 1})
    run = train([make_images(tmp_path / "images", count_per_class)], tmp_path / "run", settings)
    assert len(leafscout.load(run.model_path).info.classes) == 3


def test_one_class_is_refused(make_images, recipe, tmp_path):
    with pytest.raises(DataError, match="two classes"):
        train([make_images(tmp_path / "images", 9, {"rust": (0, 0, 0)})], tmp_path / "run", recipe)


def test_missing_pretrained_weights_stop_the_run(images, recipe, tmp_path, monkeypatch):
    def raise_connection_error(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(timm.models._builder, "load_pretrained", raise_connection_error)
    settings = load_recipe(recipe).apply_changes({"network": {"pretrained": True}})
    with pytest.raises(TrainingError, match=r"pretrained weights .* can't be downloaded"):
        train([images], tmp_path / "run", settings)
    assert not (tmp_path / "run").exists()


def test_an_unknown_backbone_is_refused(images, recipe, tmp_path):
    with pytest.raises(RecipeError, match="no backbone"):
        train(
            [images],
            tmp_path,
            load_recipe(recipe).apply_changes({"network": {"backbone": "leaf9"}}),
        )


def test_a_student_learns_from_its_teacher_and_not_from_the_labels(run, images, recipe, tmp_path):
    for name, false_name in [("healthy", "rust"), ("rust", "healthy")]:
        shutil.copytree(images / name, tmp_path / "swapped" / false_name)
    distillation = {"teacher": str(run.model_path), "weight": 1}
    settings = load_recipe(recipe).apply_changes({"distillation": distillation, "epochs": 4})
    student = train([tmp_path / "swapped"], tmp_path / "run", settings)
    assert student.history["network"][-1]["val_accuracy"] == 0
    assert leafscout.load(student.model_path).info.recipe["distillation"]["teacher"] == "model.onnx"


def test_a_student_can_start_where_its_teacher_ended(run, images, recipe, tmp_path):
    changes = {
        "epochs": 1,
        "optimizer": {"learning_rate": 1e-9},
        "distillation": {"teacher": str(run.model_path), "inherit_weights": True},
    }
    student = train([images], tmp_path, load_recipe(recipe).apply_changes(changes))
    assert student.history["network"][0]["val_accuracy"] == 1


def test_the_robust_recipe_trains_both_stages_and_rejects_ood_images(images, recipe, tmp_path):
    tiny = load_recipe(recipe).model_dump(include={"input_size", "train_sizes", "batch_size"})
    network = {"backbone": "test_resnet", "pretrained": False}  # not the teacher recipe's own
    changes = tiny | {"epochs": 2, "network": network, "distillation": {"teacher": str(recipe)}}
    run = train([images], tmp_path, load_recipe("robust").apply_changes(changes))
    model = leafscout.load(run.model_path)
    assert model.info.calibration["ood_logit_weight"] < 1
    rust, ood = model.diagnose(images / name / "0.png" for name in ("rust", "not_apple_leaf"))
    assert rust.labels == ["rust"]
    assert ood.status != "ok"


def test_a_begun_teacher_keeps_its_recipe_when_the_file_changes(images, recipe, tmp_path):
    teacher = tmp_path / "teacher.toml"
    teacher.write_text(recipe.read_text().replace("epochs = 3", "epochs = 1"))
    changes = {"epochs": 1, "distillation": {"teacher": str(teacher)}}
    first = train([images], tmp_path / "run", load_recipe(recipe).apply_changes(changes))
    shutil.rmtree(tmp_path / "run" / "networks")
    teacher.write_text(recipe.read_text())
    assert get_curves(train([images], tmp_path / "run", resume=True)) == get_curves(first)


def test_a_teacher_recipe_is_trained_first_and_members_are_reported(images, recipe, tmp_path):
    member = {"backbone": "test_resnet", "pretrained": False}
    changes = {
        "epochs": 1,
        "distillation": {"teacher": str(recipe)},
        "members": {"a": member, "b": member | {"backbone": "test_efficientnet"}},
        "augment": {
            "background_replacement_probability": 0.5,
            "black_background_probability": 0.2,
            "letterbox_probability": 0.5,
            "jpeg_probability": 0.5,
            "blur_probability": 0.5,
        },
    }
    run = train([images], tmp_path, load_recipe(recipe).apply_changes(changes))
    assert [row["network"] for row in read_metrics(tmp_path)] == ["teacher/network"] * 3 + [
        "a",
        "b",
    ]
    assert load_network(tmp_path).names == ("a", "b")
    assert (
        load_network(tmp_path, "b").backbone.model.default_cfg["architecture"]
        == "test_efficientnet"
    )
    assert set(run.members) == set(run.history) == {"a", "b"}
    assert np.ptp(leafscout.load(run.model_path).examine(images / "rust" / "0.png").heatmap) <= 1


def test_the_command_trains_and_names_unreadable_images(run_command, images, recipe, tmp_path):
    shutil.copytree(images, tmp_path / "images")
    (tmp_path / "images" / "rust" / "empty.jpg").touch()
    arguments = ["train", tmp_path / "images", "--out", tmp_path / "run", "--recipe", recipe]
    finished = run_command(*arguments, "--epochs", 1)
    assert finished.status == 1
    assert "empty.jpg: the file is empty" in finished.stderr
    assert "accuracy" in finished.stdout
    assert run_command(*arguments).status == 2
    assert run_command(*arguments, "--epochs", 1, "--resume").stdout == finished.stdout


def test_real_images_train(sample_data, recipe, tmp_path):
    run = train([sample_data / "fgvc8"], tmp_path, recipe, epochs=1)
    assert len(leafscout.load(run.model_path).info.classes) == 12


EXIT_AFTER_ONE_EPOCH = """
import sys
from leafscout.cli import main
from leafscout.training import loop
save = loop.save_checkpoint
loop.save_checkpoint = lambda *state: (save(*state), sys.exit(9))
main()
"""


@pytest.mark.skipif(
    sys.platform == "win32", reason="torchrun needs libuv, which Windows builds lack"
)
def test_two_processes_share_one_run_and_resume_it(images, recipe, tmp_path):
    def run_torchrun(*program):
        launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
        local = ["--standalone", "--local-addr=127.0.0.1"]
        arguments = ["train", images, "--out", tmp_path / "run", "--recipe", recipe, "--resume"]
        return subprocess.run(
            [*launcher, *local, *program, *arguments], capture_output=True, text=True
        )

    (tmp_path / "dies.py").write_text(EXIT_AFTER_ONE_EPOCH)
    assert run_torchrun(tmp_path / "dies.py").returncode != 0
    finished = run_torchrun("-m", "leafscout")
    assert finished.returncode == 0, finished.stderr
    assert finished.stderr.count("1 of 3 epochs are already done") == 1
    assert finished.stderr.count("Epoch 3/3") == finished.stdout.count("Model:") == 1

    # One process, given those weights, measures what the two measured.
    settings = load_recipe(recipe)
    data = load_training_data([images], settings.input_size, settings.seed)
    network = load_network(tmp_path / "run").to(get_device())
    metrics = ClassificationTask(data, settings, None).validate_network(network)
    best = max(read_metrics(tmp_path / "run"), key=lambda row: float(row["score"]))
    assert metrics == pytest.approx({name: float(best[name]) for name in metrics}, abs=0.005)
