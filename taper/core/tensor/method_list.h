// The methods of Tensor that forward to the free function of the same name, which is documented.
// tensor.h includes this list to declare them, and ops/functions/methods.cpp to define them. A row
// has the result, the name, the parameters and their names. TAPER_OR gives a default.
// NOLINTBEGIN(misc-definitions-in-headers)

// Views and copies.
TAPER_METHOD(Tensor, detach, ())
TAPER_METHOD(Tensor, view, (const Shape& sizes), sizes)
TAPER_METHOD(Tensor, view, (DType dtype), dtype)
TAPER_METHOD(Tensor, view_as, (const Tensor& other), other)
TAPER_METHOD(Tensor, reshape, (const Shape& sizes), sizes)
TAPER_METHOD(Tensor, reshape_as, (const Tensor& other), other)
TAPER_METHOD(Tensor, flatten, (int64_t start_dim TAPER_OR(0), int64_t end_dim TAPER_OR(-1)),
             start_dim, end_dim)
TAPER_METHOD(Tensor, unflatten, (int64_t dim, const Shape& sizes), dim, sizes)
TAPER_METHOD(Tensor, ravel, ())
TAPER_METHOD(Tensor, permute, (const Dims& dims), dims)
TAPER_METHOD(Tensor, transpose, (int64_t dim0, int64_t dim1), dim0, dim1)
TAPER_METHOD(Tensor, t, ())
TAPER_METHOD(Tensor, adjoint, ())
TAPER_METHOD(Tensor, conj, ())
TAPER_METHOD(Tensor, resolve_conj, ())
TAPER_METHOD(Tensor, movedim, (int64_t source, int64_t destination), source, destination)
TAPER_METHOD(Tensor, expand, (const Shape& sizes), sizes)
TAPER_METHOD(Tensor, expand_as, (const Tensor& other), other)
TAPER_METHOD(Tensor, squeeze, ())
TAPER_METHOD(Tensor, squeeze, (const Dims& dims), dims)
TAPER_METHOD(Tensor, unsqueeze, (int64_t dim), dim)
TAPER_METHOD(Tensor, select, (int64_t dim, const SymInt& index), dim, index)
TAPER_METHOD(Tensor, slice,
             (int64_t dim, const std::optional<SymInt>& start TAPER_OR({}),
              const std::optional<SymInt>& end TAPER_OR({}), const SymInt& step TAPER_OR(1)),
             dim, start, end, step)
TAPER_METHOD(Tensor, narrow, (int64_t dim, const SymInt& start, const SymInt& length), dim, start,
             length)
TAPER_METHOD(Tensor, diagonal,
             (int64_t offset TAPER_OR(0), int64_t dim1 TAPER_OR(0), int64_t dim2 TAPER_OR(1)),
             offset, dim1, dim2)
TAPER_METHOD(Tensor, unfold, (int64_t dim, const SymInt& size, const SymInt& step), dim, size, step)
TAPER_METHOD(Tensors, chunk, (int64_t chunks, int64_t dim TAPER_OR(0)), chunks, dim)
TAPER_METHOD(Tensors, split, (const SymInt& size, int64_t dim TAPER_OR(0)), size, dim)
TAPER_METHOD(Tensors, split_with_sizes, (const Shape& sizes, int64_t dim TAPER_OR(0)), sizes, dim)
TAPER_METHOD(Tensors, unbind, (int64_t dim TAPER_OR(0)), dim)
TAPER_METHOD(Tensor, clone, (MemoryFormat format TAPER_OR(MemoryFormat::Preserve)), format)
TAPER_METHOD(Tensor, contiguous, (MemoryFormat format TAPER_OR(MemoryFormat::Contiguous)), format)
TAPER_METHOD(Tensor, to, (DType dtype), dtype)
TAPER_METHOD(Tensor, type_as, (const Tensor& other), other)
TAPER_METHOD(Tensor, flip, (const Dims& dims), dims)
TAPER_METHOD(Tensor, roll, (const Dims& shifts, const Dims& dims TAPER_OR({})), shifts, dims)
TAPER_METHOD(Tensor, repeat, (const Shape& repeats), repeats)
TAPER_METHOD(Tensor, tile, (const Shape& repeats), repeats)
TAPER_METHOD(Tensor, repeat_interleave,
             (const Operand& repeats, std::optional<int64_t> dim TAPER_OR({})), repeats, dim)
TAPER_METHOD(Tensor, tril, (const SymInt& diagonal TAPER_OR(0)), diagonal)
TAPER_METHOD(Tensor, triu, (const SymInt& diagonal TAPER_OR(0)), diagonal)
TAPER_METHOD(Tensor, diag, (int64_t offset TAPER_OR(0)), offset)
TAPER_METHOD(Tensor, new_zeros, (const Shape& sizes, std::optional<DType> dtype TAPER_OR({})),
             sizes, dtype)
TAPER_METHOD(Tensor, new_ones, (const Shape& sizes, std::optional<DType> dtype TAPER_OR({})), sizes,
             dtype)
TAPER_METHOD(Tensor, new_empty, (const Shape& sizes, std::optional<DType> dtype TAPER_OR({})),
             sizes, dtype)
TAPER_METHOD(Tensor, new_full,
             (const Shape& sizes, const Scalar& value, std::optional<DType> dtype TAPER_OR({})),
             sizes, value, dtype)

// Indexing.
TAPER_METHOD(Tensor, index_select, (int64_t dim, const Tensor& index), dim, index)
TAPER_METHOD(Tensor, gather, (int64_t dim, const Tensor& index), dim, index)
TAPER_METHOD(Tensor, scatter, (int64_t dim, const Tensor& index, const Operand& source), dim, index,
             source)
TAPER_METHOD(Tensor, scatter_add, (int64_t dim, const Tensor& index, const Tensor& source), dim,
             index, source)
TAPER_METHOD(Tensor, index_add,
             (int64_t dim, const Tensor& index, const Tensor& source,
              const Scalar& alpha TAPER_OR(1)),
             dim, index, source, alpha)
TAPER_METHOD(Tensor, masked_fill, (const Tensor& mask, const Operand& value), mask, value)
TAPER_METHOD(Tensor, masked_select, (const Tensor& mask), mask)
TAPER_METHOD(Tensor, nonzero, ())

// Elementwise functions.
TAPER_METHOD(Tensor, abs, ())
TAPER_METHOD(Tensor, angle, ())
TAPER_METHOD(Tensor, neg, ())
TAPER_METHOD(Tensor, sign, ())
TAPER_METHOD(Tensor, floor, ())
TAPER_METHOD(Tensor, ceil, ())
TAPER_METHOD(Tensor, round, ())
TAPER_METHOD(Tensor, trunc, ())
TAPER_METHOD(Tensor, square, ())
TAPER_METHOD(Tensor, reciprocal, ())
TAPER_METHOD(Tensor, sqrt, ())
TAPER_METHOD(Tensor, rsqrt, ())
TAPER_METHOD(Tensor, exp, ())
TAPER_METHOD(Tensor, expm1, ())
TAPER_METHOD(Tensor, log, ())
TAPER_METHOD(Tensor, log1p, ())
TAPER_METHOD(Tensor, log2, ())
TAPER_METHOD(Tensor, log10, ())
TAPER_METHOD(Tensor, sin, ())
TAPER_METHOD(Tensor, cos, ())
TAPER_METHOD(Tensor, tan, ())
TAPER_METHOD(Tensor, asin, ())
TAPER_METHOD(Tensor, acos, ())
TAPER_METHOD(Tensor, atan, ())
TAPER_METHOD(Tensor, sinh, ())
TAPER_METHOD(Tensor, cosh, ())
TAPER_METHOD(Tensor, tanh, ())
TAPER_METHOD(Tensor, erf, ())
TAPER_METHOD(Tensor, sigmoid, ())
TAPER_METHOD(Tensor, relu, ())
TAPER_METHOD(Tensor, isnan, ())
TAPER_METHOD(Tensor, isinf, ())
TAPER_METHOD(Tensor, isfinite, ())
TAPER_METHOD(Tensor, logical_not, ())
TAPER_METHOD(Tensor, add, (const Operand& other, const Scalar& alpha TAPER_OR(1)), other, alpha)
TAPER_METHOD(Tensor, sub, (const Operand& other, const Scalar& alpha TAPER_OR(1)), other, alpha)
TAPER_METHOD(Tensor, mul, (const Operand& other), other)
TAPER_METHOD(Tensor, div, (const Operand& other), other)
TAPER_METHOD(Tensor, pow, (const Operand& exponent), exponent)
TAPER_METHOD(Tensor, remainder, (const Operand& other), other)
TAPER_METHOD(Tensor, minimum, (const Operand& other), other)
TAPER_METHOD(Tensor, maximum, (const Operand& other), other)
TAPER_METHOD(Tensor, eq, (const Operand& other), other)
TAPER_METHOD(Tensor, ne, (const Operand& other), other)
TAPER_METHOD(Tensor, lt, (const Operand& other), other)
TAPER_METHOD(Tensor, le, (const Operand& other), other)
TAPER_METHOD(Tensor, gt, (const Operand& other), other)
TAPER_METHOD(Tensor, ge, (const Operand& other), other)
TAPER_METHOD(Tensor, clamp, (const std::optional<Operand>& min, const std::optional<Operand>& max),
             min, max)
TAPER_METHOD(Tensor, clamp_min, (const Operand& min), min)
TAPER_METHOD(Tensor, clamp_max, (const Operand& max), max)
TAPER_METHOD(Tensor, lerp, (const Tensor& end, const Operand& weight), end, weight)

// Products.
TAPER_METHOD(Tensor, matmul, (const Tensor& other), other)
TAPER_METHOD(Tensor, mm, (const Tensor& other), other)
TAPER_METHOD(Tensor, bmm, (const Tensor& other), other)
TAPER_METHOD(Tensor, mv, (const Tensor& vector), vector)
TAPER_METHOD(Tensor, dot, (const Tensor& other), other)
TAPER_METHOD(Tensor, outer, (const Tensor& other), other)

// Reductions, scans and sorts.
TAPER_METHOD(Tensor, sum, (const Dims& dims TAPER_OR({}), KeepDim keepdim TAPER_OR(KeepDim::No)),
             dims, keepdim)
TAPER_METHOD(Tensor, mean, (const Dims& dims TAPER_OR({}), KeepDim keepdim TAPER_OR(KeepDim::No)),
             dims, keepdim)
TAPER_METHOD(Tensor, prod,
             (std::optional<int64_t> dim TAPER_OR({}), KeepDim keepdim TAPER_OR(KeepDim::No)), dim,
             keepdim)
TAPER_METHOD(Tensor, var,
             (const Dims& dims TAPER_OR({}), const Scalar& correction TAPER_OR(1),
              KeepDim keepdim TAPER_OR(KeepDim::No)),
             dims, correction, keepdim)
TAPER_METHOD(Tensor, stddev,
             (const Dims& dims TAPER_OR({}), const Scalar& correction TAPER_OR(1),
              KeepDim keepdim TAPER_OR(KeepDim::No)),
             dims, correction, keepdim)
TAPER_METHOD(Tensor, norm,
             (const Scalar& p TAPER_OR(2), const Dims& dims TAPER_OR({}),
              KeepDim keepdim TAPER_OR(KeepDim::No)),
             p, dims, keepdim)
TAPER_METHOD(Tensor, logsumexp,
             (const Dims& dims TAPER_OR({}), KeepDim keepdim TAPER_OR(KeepDim::No)), dims, keepdim)
TAPER_METHOD(Tensor, any, (const Dims& dims TAPER_OR({}), KeepDim keepdim TAPER_OR(KeepDim::No)),
             dims, keepdim)
TAPER_METHOD(Tensor, all, (const Dims& dims TAPER_OR({}), KeepDim keepdim TAPER_OR(KeepDim::No)),
             dims, keepdim)
TAPER_METHOD(Tensor, amax, (const Dims& dims TAPER_OR({}), KeepDim keepdim TAPER_OR(KeepDim::No)),
             dims, keepdim)
TAPER_METHOD(Tensor, amin, (const Dims& dims TAPER_OR({}), KeepDim keepdim TAPER_OR(KeepDim::No)),
             dims, keepdim)
TAPER_METHOD(Tensor, max, ())
TAPER_METHOD(Tensor, min, ())
TAPER_METHOD(Tensor, median, ())
TAPER_METHOD(ValuesAndIndices, max, (int64_t dim, KeepDim keepdim TAPER_OR(KeepDim::No)), dim,
             keepdim)
TAPER_METHOD(ValuesAndIndices, min, (int64_t dim, KeepDim keepdim TAPER_OR(KeepDim::No)), dim,
             keepdim)
TAPER_METHOD(ValuesAndIndices, median, (int64_t dim, KeepDim keepdim TAPER_OR(KeepDim::No)), dim,
             keepdim)
TAPER_METHOD(Tensor, argmax,
             (std::optional<int64_t> dim TAPER_OR({}), KeepDim keepdim TAPER_OR(KeepDim::No)), dim,
             keepdim)
TAPER_METHOD(Tensor, argmin,
             (std::optional<int64_t> dim TAPER_OR({}), KeepDim keepdim TAPER_OR(KeepDim::No)), dim,
             keepdim)
TAPER_METHOD(Tensor, trace, ())
TAPER_METHOD(Tensor, softmax, (int64_t dim), dim)
TAPER_METHOD(Tensor, log_softmax, (int64_t dim), dim)
TAPER_METHOD(Tensor, cumsum, (int64_t dim), dim)
TAPER_METHOD(Tensor, cumprod, (int64_t dim), dim)
TAPER_METHOD(ValuesAndIndices, sort,
             (int64_t dim TAPER_OR(-1), Order order TAPER_OR(Order::Ascending)), dim, order)
TAPER_METHOD(Tensor, argsort, (int64_t dim TAPER_OR(-1), Order order TAPER_OR(Order::Ascending)),
             dim, order)
TAPER_METHOD(ValuesAndIndices, topk,
             (const SymInt& k, int64_t dim TAPER_OR(-1), Order order TAPER_OR(Order::Descending)),
             k, dim, order)

// In place.
TAPER_METHOD(const Tensor&, copy_, (const Tensor& source), source)
TAPER_METHOD(const Tensor&, fill_, (const Operand& value), value)
TAPER_METHOD(const Tensor&, zero_, ())
TAPER_METHOD(const Tensor&, uniform_, (double from TAPER_OR(0), double to TAPER_OR(1)), from, to)
TAPER_METHOD(const Tensor&, normal_, (double mean TAPER_OR(0), double std TAPER_OR(1)), mean, std)
TAPER_METHOD(const Tensor&, bernoulli_, (const Operand& p), p)
TAPER_METHOD(const Tensor&, add_, (const Operand& other, const Scalar& alpha TAPER_OR(1)), other,
             alpha)
TAPER_METHOD(const Tensor&, sub_, (const Operand& other, const Scalar& alpha TAPER_OR(1)), other,
             alpha)
TAPER_METHOD(const Tensor&, mul_, (const Operand& other), other)
TAPER_METHOD(const Tensor&, div_, (const Operand& other), other)
TAPER_METHOD(const Tensor&, pow_, (const Operand& exponent), exponent)
TAPER_METHOD(const Tensor&, addcmul_,
             (const Tensor& a, const Tensor& b, const Scalar& value TAPER_OR(1)), a, b, value)
TAPER_METHOD(const Tensor&, addcdiv_,
             (const Tensor& a, const Tensor& b, const Scalar& value TAPER_OR(1)), a, b, value)
TAPER_METHOD(const Tensor&, lerp_, (const Tensor& end, const Operand& weight), end, weight)
TAPER_METHOD(const Tensor&, clamp_,
             (const std::optional<Operand>& min, const std::optional<Operand>& max), min, max)
TAPER_METHOD(const Tensor&, clamp_min_, (const Operand& min), min)
TAPER_METHOD(const Tensor&, clamp_max_, (const Operand& max), max)
TAPER_METHOD(const Tensor&, abs_, ())
TAPER_METHOD(const Tensor&, neg_, ())
TAPER_METHOD(const Tensor&, sqrt_, ())
TAPER_METHOD(const Tensor&, exp_, ())
TAPER_METHOD(const Tensor&, log_, ())
TAPER_METHOD(const Tensor&, tanh_, ())
TAPER_METHOD(const Tensor&, sigmoid_, ())
TAPER_METHOD(const Tensor&, relu_, ())
TAPER_METHOD(const Tensor&, masked_fill_, (const Tensor& mask, const Operand& value), mask, value)
TAPER_METHOD(const Tensor&, scatter_, (int64_t dim, const Tensor& index, const Operand& source),
             dim, index, source)
TAPER_METHOD(const Tensor&, scatter_add_, (int64_t dim, const Tensor& index, const Tensor& source),
             dim, index, source)
TAPER_METHOD(const Tensor&, index_add_,
             (int64_t dim, const Tensor& index, const Tensor& source,
              const Scalar& alpha TAPER_OR(1)),
             dim, index, source, alpha)
TAPER_METHOD(const Tensor&, index_put_,
             (const Tensors& indices, const Tensor& values, bool accumulate TAPER_OR(false)),
             indices, values, accumulate)
TAPER_METHOD(const Tensor&, t_, ())
TAPER_METHOD(const Tensor&, transpose_, (int64_t dim0, int64_t dim1), dim0, dim1)
TAPER_METHOD(const Tensor&, squeeze_, (const Dims& dims), dims)
TAPER_METHOD(const Tensor&, unsqueeze_, (int64_t dim), dim)

// NOLINTEND(misc-definitions-in-headers)
#undef TAPER_METHOD
#undef TAPER_OR
