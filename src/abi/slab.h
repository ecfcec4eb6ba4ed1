// The size of a slab, which the host needs in order to lay out a kernel's shared memory.
#pragma once

// A warp moves chain operands and results through slabs of 16 rows. As in a stage, each is one swizzled line.
enum { TL_LINE_BYTES = 128, TL_SLAB_ROWS = 16, TL_SLAB_BYTES = TL_SLAB_ROWS * TL_LINE_BYTES, TL_MAX_SLABS = 4 };
