"""What a recipe would take, from a model that is built on the meta device and so holds no weights."""

from primacy.training.learner import skeleton
from primacy.training.recipe import Recipe
from primacy.training.records import Cost

GPU_RATE = 0.4 * 989e12  # operations a second: 40% of an H100's dense bfloat16 peak
STATE_BYTES = 16  # a parameter: its value, its gradient and AdamW's two moments, in float32
LOGIT_BYTES = 10  # in bfloat16, in float32, and their gradient


def cost(recipe: Recipe) -> Cost:
    twin = skeleton(recipe, recipe.twins[0], recipe.vocabulary)
    parameters, outer = twin.num_parameters(), twin.get_input_embeddings().weight.numel()
    layer = sum(weight.numel() for weight in twin.model.layers[0].parameters())
    tokens = recipe.context * min(recipe.micro_batch or recipe.batch, max(recipe.batch // recipe.gpus, 1))
    kept = 2 * (10 * recipe.width + 4 * recipe.mlp)  # bytes that a layer keeps of a token, in bfloat16
    activations = kept + 2 * recipe.width * recipe.layers if recipe.recompute else kept * recipe.layers
    weights = (STATE_BYTES + 2) * parameters
    if recipe.parallel == "fsdp":  # two layers and the embeddings are whole at a time, with their gradients
        weights = STATE_BYTES * parameters // recipe.gpus + 6 * 2 * (layer + outer)
    forward = 2 * (layer * recipe.layers + outer) + 2 * recipe.layers * recipe.width * recipe.context
    hours = (3 + recipe.recompute) * forward * recipe.tokens / GPU_RATE / 3600
    return Cost(
        name=recipe.name,
        parameters=parameters,
        tokens=recipe.tokens,
        gpus=recipe.gpus,
        gigabytes_a_gpu=(weights + tokens * (activations + LOGIT_BYTES * recipe.vocabulary)) / 1e9,
        gpu_hours_a_twin=hours,
        twins=len(recipe.twins) * recipe.seeds,
        gpu_hours=hours * len(recipe.twins) * recipe.seeds,
    )
