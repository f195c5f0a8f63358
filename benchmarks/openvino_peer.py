"""OpenVINO GenAI at its best on the prompts of a run. It runs in an environment of its own.

Reads the work as JSON on standard input, and prints its seconds and tokens as JSON.
"""

import json
import sys
import time

import numpy as np
import openvino
import openvino_genai as genai

PRECISIONS = {"float32": "f32", "bfloat16": "bf16"}


def pipeline(work):
    scheduler = genai.SchedulerConfig()
    scheduler.enable_prefix_caching = True
    scheduler.cache_size = 4
    scheduler.max_num_batched_tokens = work["batched_tokens"]
    precision = PRECISIONS[work["dtype"]]
    # By default it would keep keys and values in 8 bits, and compute in bfloat16 where it can.
    properties = {
        "INFERENCE_PRECISION_HINT": precision,
        "KV_CACHE_PRECISION": precision,
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
        "INFERENCE_NUM_THREADS": work["threads"],
    }
    return genai.ContinuousBatchingPipeline(work["folder"], scheduler, "CPU", properties)


def answer(engine, prompts, limit):
    """How many tokens it wrote. The prompts are tokens already, which only pdflow pays for."""
    settings = [
        genai.GenerationConfig(do_sample=True, max_new_tokens=limit, rng_seed=seed)
        for seed in range(len(prompts))
    ]
    results = engine.generate([openvino.Tensor(np.array([p])) for p in prompts], settings)
    return sum(len(result.m_generation_ids[0]) for result in results)


def main():
    work = json.load(sys.stdin)
    engine = pipeline(work)
    answer(engine, [list(range(100, 140))] * 2, 2)  # its first call compiles kernels
    began = time.perf_counter()
    tokens = sum(answer(engine, prompts, work["limit"]) for prompts in work["rounds"])
    print(json.dumps({"seconds": time.perf_counter() - began, "tokens": tokens}))


if __name__ == "__main__":
    main()
