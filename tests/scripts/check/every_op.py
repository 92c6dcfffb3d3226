"""Calls each collective that Gloo has, and has rank 0 print what every rank got."""

import torch
import torch.distributed as dist
from torch.distributed import _functional_collectives as functional

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
got = {}


def own(count=3, dtype=torch.float32):
    return (torch.arange(count) + 2 * rank + 1).to(dtype)


for name in ("SUM", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR"):
    integers = [torch.uint8, torch.int32, torch.int64]
    for dtype in integers if name[0] == "B" else [*integers, torch.bfloat16, torch.float64]:
        got[name, dtype] = own(dtype=dtype)
        dist.all_reduce(got[name, dtype], getattr(dist.ReduceOp, name))
dist.broadcast(got.setdefault("broadcast", own()), 2)
dist.reduce(reduced := own(), 1)
got["reduce"] = reduced if rank == 1 else None
dist.all_gather(got.setdefault("all_gather", [own() for _ in range(size)]), own())
dist.all_gather_into_tensor(got.setdefault("all_gather_into", own(3 * size)), own())
dist.gather(own(), got.setdefault("gather", [own() for _ in range(size)] if rank == 1 else None), 1)
dist.scatter(
    got.setdefault("scatter", own(2)), list(own(2 * size).chunk(size)) if rank == 2 else None, 2
)
dist.reduce_scatter_tensor(got.setdefault("reduce_scatter", own(2)), own(2 * size))
got["all_to_all"] = own(size * (rank + 1))
dist.all_to_all_single(got["all_to_all"], own(6), [rank + 1] * size, [1, 2, 3])
got["functional"] = functional.all_reduce(own(), "sum", dist.group.WORLD) + 0
got["shift"] = own()
shift = [
    dist.P2POp(dist.irecv, got["shift"], (rank - 1) % size),
    dist.P2POp(dist.isend, own(), (rank + 1) % size),
]
for work in dist.batch_isend_irecv(shift):
    work.wait()
pair = dist.new_group([0, 2])
if rank != 1:
    dist.all_reduce(got.setdefault("pair", own()), group=pair, async_op=True).get_future().wait()
dist.monitored_barrier()

store = dist.distributed_c10d._get_default_store()
store.set(f"of {rank}", str(rank))
store.add("count", rank)
dist.barrier()
got["store"] = store.get(f"of {(rank + 1) % size}"), store.add("count", 0), store.check(["none"])

every = [None] * size
dist.all_gather_object(every, repr(got).replace("\n", " "))
if rank == 0:
    print(*(f"loss {each}" for each in every), sep="\n")
dist.destroy_process_group()
