#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper {

/// The base of everything Taper throws.
class Error : public std::exception {
 public:
  explicit Error(std::string message);

  const char* what() const noexcept override { return text_.c_str(); }

  /// Prefixes the message with an operator's name. Dispatch calls this while unwinding, so the one
  /// that the user called comes last and wins. An empty name makes the present message final.
  void set_operator(std::string_view name);

 private:
  std::string message_;
  std::string text_;
};

/// Sizes, ranks or strides that an operator cannot take.
class ShapeError : public Error {
  using Error::Error;
};

/// A dtype that an operator cannot take.
class DTypeError : public Error {
  using Error::Error;
};

/// A dimension or an index out of range.
class IndexError : public Error {
  using Error::Error;
};

/// Any other bad argument.
class ValueError : public Error {
  using Error::Error;
};

/// A gradient that cannot be computed, or a write that would make one wrong.
class AutogradError : public Error {
  using Error::Error;
};

/// Something that works eagerly but cannot be traced.
class TraceError : public Error {
  using Error::Error;
};

/// A file that cannot be read, understood or written.
class IoError : public Error {
  using Error::Error;
};

class OutOfMemoryError : public Error {
  using Error::Error;
};

/// A broken invariant: a bug in Taper, not in its caller.
class InternalError : public Error {
  using Error::Error;
};

}  // namespace taper

TAPER_API_END
