"""tilua's ops as PyTorch's custom ops: they have gradients, and work in CUDA graphs and under torch.compile."""

from tilua.torch._attention import attention
from tilua.torch._cross_entropy import cross_entropy
from tilua.torch._linear import linear, mlp
from tilua.torch._norms import layernorm, rmsnorm
from tilua.torch._rope import rope
from tilua.torch._softmax import softmax
from tilua.torch._sparse import sparse_matmul

__all__ = ["attention", "cross_entropy", "layernorm", "linear", "mlp", "rmsnorm", "rope", "softmax", "sparse_matmul"]
