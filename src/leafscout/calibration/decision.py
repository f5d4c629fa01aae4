"""The decision rule, from the network's outputs to the model's, written once as ONNX nodes.

Fitting runs the same nodes as inference, in a graph without the network.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper
from scipy.special import logit

from leafscout.calibration.schema import (
    CONDITIONS,
    AdaptedHead,
    BoolArray,
    ClassSchema,
    DecisionParameters,
    FloatArray,
    IntArray,
    NetworkOutputs,
)
from leafscout.diagnosis.graph_builder import GraphBuilder
from leafscout.diagnosis.model_file import open_session
from leafscout.diagnosis.record import GRAPH_STATUSES, GRAPH_UNSURE_REASONS

OPSET_VERSION = 18
PREFIX = "decision/"
_IR_VERSION = 8
_IMPOSSIBLE_LOG_ODDS = -100.0
_LOG_ODDS_PARAMETERS = ("ood_unsure_threshold", "ood_reject_threshold")
_OK, _UNSURE, _REJECTED = map(GRAPH_STATUSES.index, ("ok", "unsure", "not_apple_leaf"))


class Decisions(NamedTuple):
    """The rule's outputs for N images: those of a model, then intermediate values for fitting."""

    probabilities: FloatArray
    choice: IntArray
    confidence: FloatArray
    status: IntArray
    unsure_reason: IntArray
    leaf_probabilities: FloatArray
    """N × leaf classes, given that the image is not `not_apple_leaf`."""
    ood_log_odds: FloatArray
    is_in_domain: BoolArray
    """Whether an adapted head made the decision."""

    @property
    def is_ok(self) -> BoolArray:
        return self.status == _OK


@dataclass(frozen=True)
class DecisionRule:
    network_schema: ClassSchema
    class_counts: IntArray
    """The training image count of each class of `network_schema`, which may be 0."""
    parameters: DecisionParameters = field(default_factory=DecisionParameters)
    head: AdaptedHead | None = None

    @property
    def schema(self) -> ClassSchema:
        """The classes and labels of the outputs."""
        return self.head.schema if self.head else self.network_schema

    def replace_parameters(self, **changes: float) -> "DecisionRule":
        return replace(self, parameters=replace(self.parameters, **changes))

    def compute_log_frequencies(self) -> FloatArray:
        """Return those of the leaf classes. A class with no image counts as the rarest one."""
        counts = self.class_counts[: self.network_schema.leaf_class_count]
        counts = np.maximum(counts, counts[counts > 0].min())
        return np.log(counts / counts.sum())

    def apply_to_outputs(self, outputs: NetworkOutputs) -> Decisions:
        inputs = {name: values.astype(np.float32) for name, values in outputs._asdict().items()}
        declared = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, values.shape)
            for name, values in inputs.items()
        ]
        model = helper.make_model(
            helper.make_graph([], "decision", declared, []),
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET_VERSION)],
        )
        builder = _RuleBuilder(model, self)
        builder.add_intermediate_outputs(builder.add_decision())
        return Decisions(*open_session(model.SerializeToString()).run(Decisions._fields, inputs))

    def attach_to_network(self, network: onnx.ModelProto) -> onnx.ModelProto:
        """Return a model's whole graph. `network` has `NetworkOutputs` and both kinds of map."""
        model = onnx.ModelProto()
        model.CopyFrom(network)
        model.graph.ClearField("output")
        builder = _RuleBuilder(model, self)
        builder.add_decision()
        builder.add_heatmap()
        model.graph.output.extend(o for o in network.graph.output if o.name == "embedding")
        return model


def detach_network(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the network in a model's graph, with `NetworkOutputs` as its outputs."""
    graph = helper.make_graph(
        [node for node in model.graph.node if not node.name.startswith(PREFIX)],
        model.graph.name,
        model.graph.input,
        [
            *(onnx.ValueInfoProto(name=n) for n in NetworkOutputs._fields if n != "embedding"),
            *(output for output in model.graph.output if output.name == "embedding"),
        ],
        [tensor for tensor in model.graph.initializer if not tensor.name.startswith(PREFIX)],
    )
    return helper.make_model(graph, ir_version=model.ir_version, opset_imports=model.opset_import)


class _Distribution(NamedTuple):
    """The names of the tensors that the status follows from. All but the first are N × 1."""

    leaf_probabilities: str
    ood_log_odds: str
    choice: str
    is_ood: str


class _RuleBuilder(GraphBuilder):
    def __init__(self, model: onnx.ModelProto, rule: DecisionRule) -> None:
        super().__init__(model, PREFIX)
        self._rule = rule
        self._tensors: dict[str, str] = {}
        self._is_in_domain = self._is_inlier = ""

    def add_decision(self) -> _Distribution:
        add, schema = self.add_node, self._rule.schema
        network = distribution = self._add_network_distribution()
        if self._rule.head:
            network = self._add_class_expansion(network)
            distribution = self._add_adapted_distribution(network)
        probabilities, choice = self._add_probabilities(distribution), distribution.choice
        confidence = add("GatherElements", probabilities, choice, axis=1)

        flags = self._add_condition_flags(choice) | {
            "low_image_quality": add("Less", add("Unsqueeze", "passes_quality_check", [1]), 0.5),
            "out_of_distribution": distribution.is_ood,
            "low_confidence": self._add_confidence_check(confidence, choice, network),
        }
        reason: str | int = GRAPH_UNSURE_REASONS.index(None)
        for code, flag_name in reversed(list(enumerate(GRAPH_UNSURE_REASONS))):
            if flag_name:
                reason = add("Where", flags[flag_name], code, reason)
        is_rejected = add("Equal", choice, schema.leaf_class_count)
        status = add("Where", add("Equal", reason, 0), _OK, _UNSURE)
        status = add("Where", is_rejected, _REJECTED, status)
        reason = add("Where", is_rejected, 0, reason)
        scores = add("Min", add("MatMul", probabilities, schema.build_membership()), 1.0)

        self.add_output("probabilities", probabilities, TensorProto.FLOAT, [len(schema.classes)])
        self.add_output("scores", scores, TensorProto.FLOAT, [len(schema.labels)])
        for name, column, data_type in [
            ("choice", choice, TensorProto.INT32),
            ("confidence", confidence, TensorProto.FLOAT),
            ("status", status, TensorProto.INT32),
            ("unsure_reason", reason, TensorProto.INT32),
        ]:
            self.add_output(name, add("Squeeze", column, [1]), data_type, [])
        return distribution

    def add_intermediate_outputs(self, distribution: _Distribution) -> None:
        add = self.add_node
        log_odds = add("Squeeze", distribution.ood_log_odds, [1])
        is_in_domain = self._is_in_domain or add("Equal", distribution.choice, -1)
        leaf_probabilities = distribution.leaf_probabilities
        self.add_output("leaf_probabilities", leaf_probabilities, TensorProto.FLOAT, ["classes"])
        self.add_output("ood_log_odds", log_odds, TensorProto.FLOAT, [])
        self.add_output("is_in_domain", add("Squeeze", is_in_domain, [1]), TensorProto.BOOL, [])

    def add_heatmap(self) -> None:
        """Use the chosen class's own map, above its mean: contrasting classes misses lesions."""
        add, rule = self.add_node, self._rule
        class_indices = np.arange(len(rule.schema.classes), dtype=np.int32)
        is_selected = add("Equal", add("Unsqueeze", "choice", [1]), class_indices)
        one_hot = add("Cast", is_selected, to=TensorProto.FLOAT)

        def add_weighted_sum(maps: str, weights: str | FloatArray) -> str:
            weights = add("Unsqueeze", add("MatMul", one_hot, weights), [2, 3])
            return add("ReduceSum", add("Mul", maps, weights), [1], keepdims=0)

        expansion = self._build_expansion_matrix()
        class_map = add_weighted_sum("class_maps", expansion.T)
        if rule.head:
            # The network has no map for a new class, so apply the head at each position.
            weights = np.pad(rule.head.weight.T, [(0, int(rule.schema.has_ood_class)), (0, 0)])
            new_class_weights = weights * (1 - expansion.sum(0))[:, None]
            features = add("Sqrt", add("Relu", "feature_map"))
            class_map = add("Add", class_map, add_weighted_sum(features, new_class_weights))
        positive = add("Relu", add("Sub", class_map, add("ReduceMean", class_map, [1, 2])))
        heatmap = add("Div", positive, add("Add", add("ReduceMax", positive, [1, 2]), 1e-6))
        self.add_output("heatmap", heatmap, TensorProto.FLOAT, ["rows", "columns"])

    def _add_network_distribution(self) -> _Distribution:
        add, get, rule = self.add_node, self._get_parameter, self._rule
        leaf_class_count = rule.network_schema.leaf_class_count
        log_frequencies = rule.compute_log_frequencies()
        leaf_logits = add("Slice", "logits", [0], [leaf_class_count], [1])
        logits = add("Div", leaf_logits, get("temperature"))
        # A class with no training image takes the least favourable adjustment.
        adjustments = add("Mul", get("logit_adjustment"), -log_frequencies)
        has_images = rule.class_counts[:leaf_class_count] > 0
        adjustments = add("Where", has_images, adjustments, add("ReduceMin", adjustments))
        adjusted = add("Add", logits, adjustments)
        if not rule.network_schema.has_ood_class:
            log_odds = add("Min", add("ReduceMin", logits, [1]), _IMPOSSIBLE_LOG_ODDS)
            choice, is_ood = add("ArgMax", adjusted, axis=1), add("Greater", log_odds, 0.0)
            return _Distribution(add("Softmax", logits, axis=1), log_odds, choice, is_ood)

        # Calibrated separately, or other plants would lower the confidence for every leaf.
        ood_logit = add("Gather", "logits", [leaf_class_count], axis=1)
        log_odds = add("Sub", ood_logit, add("ReduceLogSumExp", leaf_logits, [1]))
        log_odds = add("Add", add("Mul", log_odds, get("ood_scale")), get("ood_bias"))

        ramp_width = add("Sub", get("ood_ramp_end"), get("ood_ramp_start"))
        ramp = add("Div", add("Sub", log_odds, get("ood_ramp_start")), ramp_width)
        prior_weight = add(
            "Mul", add("Clip", ramp, 0.0, 1.0), add("Sub", 1.0, get("ood_logit_weight"))
        )
        logits, adjusted = (
            add("Add", values, add("Mul", prior_weight, add("Sub", log_frequencies, values)))
            for values in (logits, adjusted)
        )
        is_rejected = add("Greater", log_odds, get("ood_reject_threshold"))
        return _Distribution(
            add("Softmax", logits, axis=1),
            log_odds,
            add("Where", is_rejected, leaf_class_count, add("ArgMax", adjusted, axis=1)),
            add("Greater", log_odds, get("ood_unsure_threshold")),
        )

    def _add_probabilities(self, distribution: _Distribution) -> str:
        add, probabilities = self.add_node, distribution.leaf_probabilities
        if not self._rule.schema.has_ood_class:
            return probabilities
        ood_probability = add("Sigmoid", distribution.ood_log_odds)
        probabilities = add("Mul", probabilities, add("Sub", 1.0, ood_probability))
        return add("Concat", probabilities, ood_probability, axis=1)

    def _add_class_expansion(self, network: _Distribution) -> _Distribution:
        """Renumber the network's classes as those of the adapted head."""
        rule, expansion = self._rule, self._build_expansion_matrix()
        leaf_part = expansion[
            : rule.network_schema.leaf_class_count, : rule.schema.leaf_class_count
        ]
        return network._replace(
            leaf_probabilities=self.add_node("MatMul", network.leaf_probabilities, leaf_part),
            choice=self.add_node("Gather", expansion.argmax(1), network.choice),
        )

    def _add_adapted_distribution(self, network: _Distribution) -> _Distribution:
        """Use the head in the user's domain, and leave every other image to the network."""
        add, get, ood_index = self.add_node, self._get_parameter, self._rule.schema.leaf_class_count
        centred = add("Sub", "embedding", get("head_center"))
        features = add("Div", centred, add("Add", add("ReduceL2", centred, [1]), 1e-9))

        def add_linear(prefix: str) -> str:
            return add("Gemm", features, get(f"{prefix}_weight"), get(f"{prefix}_bias"))

        self._is_in_domain = add("Greater", add_linear("head_domain"), 0.0)
        prior = add("Log", add("Add", network.leaf_probabilities, get("head_prior_floor")))
        logits = add("Add", add_linear("head"), add("Mul", prior, get("head_prior_weight")))
        probabilities = add("Softmax", add("Div", logits, get("head_temperature")), axis=1)
        # The head can only lower the network's log odds, and so never rejects what it accepts.
        log_odds = add("Min", add_linear("head_ood"), network.ood_log_odds)
        is_ood = add("Greater", log_odds, 0.0)
        is_rejected = add("And", is_ood, add("Equal", network.choice, ood_index))
        choice = add("Where", is_rejected, ood_index, add("ArgMax", logits, axis=1))
        prototype = add("Gather", get("head_prototypes"), add("Squeeze", choice, [1]))
        similarity = add("ReduceSum", add("Mul", "embedding", prototype), [1])
        threshold = add("Gather", get("head_similarity_thresholds"), choice)
        self._is_inlier = add("And", self._is_in_domain, add("Greater", similarity, threshold))
        return _Distribution(
            add("Where", self._is_in_domain, probabilities, network.leaf_probabilities),
            add("Where", self._is_in_domain, log_odds, network.ood_log_odds),
            add("Where", self._is_in_domain, choice, network.choice),
            self._add_flag_selection(self._is_inlier, is_ood, network.is_ood),
        )

    def _add_condition_flags(self, choice: str) -> dict[str, str]:
        add, get, schema = self.add_node, self._get_parameter, self._rule.schema
        is_healthy = np.array([{*labels} <= {*schema.healthy_labels} for labels in schema.classes])
        flags: dict[str, str] = {}
        for index, name in enumerate(CONDITIONS):
            threshold = get(f"{name}_threshold")
            if name == "unknown_damage":
                by_class = add("Where", is_healthy, get("healthy_damage_threshold"), threshold)
                threshold = add("Gather", by_class, choice)
            if self._rule.head:
                by_class = add("Gather", get("head_condition_thresholds"), index, axis=1)
                lower_bound = add("Where", self._is_inlier, add("Gather", by_class, choice), 0.0)
                threshold = add("Max", threshold, lower_bound)
            probability = add("Gather", "condition_probabilities", [index], axis=1)
            flags[name] = add("Greater", probability, threshold)
        return flags

    def _add_confidence_check(self, confidence: str, choice: str, network: _Distribution) -> str:
        """Return the flag for `low_confidence`. Negating >= makes a NaN fail the check."""
        add, get = self.add_node, self._get_parameter
        passes = add("GreaterOrEqual", confidence, get("confidence_threshold"))
        if self._rule.head:
            prior = add("GatherElements", self._add_probabilities(network), choice, axis=1)
            checks = (
                add("GreaterOrEqual", probability, add("Gather", get(thresholds), choice))
                for probability, thresholds in [
                    (confidence, "head_confidence_thresholds"),
                    (prior, "head_prior_thresholds"),
                ]
            )
            passes = self._add_flag_selection(self._is_in_domain, add("And", *checks), passes)
        return add("Not", passes)

    def _add_flag_selection(self, condition: str, true_flag: str, false_flag: str) -> str:
        """Replace `Where`, which does not accept boolean values in ONNX Runtime."""
        add = self.add_node
        false_flag = add("And", add("Not", condition), false_flag)
        return add("Or", add("And", condition, true_flag), false_flag)

    def _build_expansion_matrix(self) -> FloatArray:
        """Return a matrix of the network's classes × the output classes."""
        classes = self._rule.schema.classes
        indices = [classes.index(labels) for labels in self._rule.network_schema.classes]
        return np.eye(len(classes), dtype=np.float32)[indices]

    def _get_parameter(self, name: str) -> str:
        """Return a parameter's tensor, adding it on first use: runtimes warn of unused ones."""
        if name not in self._tensors:
            if name.startswith("head_"):
                value = getattr(self._rule.head, name.removeprefix("head_"))
            else:
                value = getattr(self._rule.parameters, name)
            if name in _LOG_ODDS_PARAMETERS:
                value = logit(value)
            self._tensors[name] = self.add_constant(np.asarray(value, np.float32), name)
        return self._tensors[name]
