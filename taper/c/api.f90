! api.h for Fortran 2018, which documents each name. Compile this file with your program.
module taper
  use, intrinsic :: iso_c_binding
  implicit none
  private

  public :: taper_array, taper_result, taper_array_of, taper_result_of
  public :: taper_load, taper_free, taper_run, taper_grad, taper_set_num_threads, taper_last_error
  public :: taper_input_count, taper_output_count, taper_input_name, taper_output_name
  public :: taper_set_device

  integer(c_int), parameter, public :: TAPER_OK = 0, TAPER_ERROR_VALUE = 1, &
    TAPER_ERROR_SHAPE = 2, TAPER_ERROR_DTYPE = 3, TAPER_ERROR_INDEX = 4, &
    TAPER_ERROR_AUTOGRAD = 5, TAPER_ERROR_IO = 6, TAPER_ERROR_OUT_OF_MEMORY = 7, &
    TAPER_ERROR_OTHER = 8, TAPER_ERROR_DEVICE = 9
  integer(c_int32_t), parameter, public :: TAPER_BOOL = 1, TAPER_UINT8 = 2, TAPER_INT8 = 3, &
    TAPER_INT16 = 4, TAPER_INT32 = 5, TAPER_INT64 = 6, TAPER_FLOAT16 = 7, TAPER_BFLOAT16 = 8, &
    TAPER_FLOAT32 = 9, TAPER_FLOAT64 = 10, TAPER_COMPLEX64 = 11, TAPER_COMPLEX128 = 12, &
    TAPER_UINT16 = 13, TAPER_UINT32 = 14, TAPER_UINT64 = 15, TAPER_FLOAT8_E4M3FN = 16, &
    TAPER_FLOAT8_E5M2 = 17, TAPER_FLOAT8_E4M3FNUZ = 18, TAPER_FLOAT8_E5M2FNUZ = 19, &
    TAPER_FLOAT8_E8M0FNU = 20
  integer, parameter, public :: TAPER_MAX_RANK = 16
  integer(c_int32_t), parameter, public :: TAPER_CPU = 0, TAPER_CUDA = 1

  ! In both types the sizes are in PyTorch's order, the reverse of Fortran's.
  type, bind(c) :: taper_array
    type(c_ptr) :: data = c_null_ptr
    integer(c_int32_t) :: dtype = 0
    integer(c_int32_t) :: rank = 0
    integer(c_int64_t) :: sizes(TAPER_MAX_RANK) = 0
  end type

  type, bind(c) :: taper_result
    type(c_ptr) :: data = c_null_ptr
    integer(c_int32_t) :: dtype = 0
    integer(c_int64_t) :: capacity = 0
    integer(c_int32_t) :: rank = 0
    integer(c_int64_t) :: sizes(TAPER_MAX_RANK) = 0
  end type

  ! Describes a contiguous array with the TARGET attribute, so that x(3, n) has the sizes [n, 3].
  ! The arguments are pointers so that the compiler refuses what it would pass as a temporary copy.
  interface taper_array_of
    module procedure array_of_float32, array_of_float64, array_of_int32, array_of_int64, &
      array_of_complex64, array_of_complex128
  end interface

  interface
    integer(c_int) function load(path, model) bind(c, name="taper_load")
      import
      character(kind=c_char), intent(in) :: path(*)
      type(c_ptr), intent(out) :: model
    end function

    subroutine taper_free(model) bind(c)
      import
      type(c_ptr), value :: model
    end subroutine

    integer(c_int) function taper_set_device(model, device) bind(c)
      import
      type(c_ptr), value :: model
      integer(c_int32_t), value :: device
    end function

    integer(c_int32_t) function taper_input_count(model) bind(c)
      import
      type(c_ptr), value :: model
    end function

    integer(c_int32_t) function taper_output_count(model) bind(c)
      import
      type(c_ptr), value :: model
    end function

    type(c_ptr) function input_name(model, index) bind(c, name="taper_input_name")
      import
      type(c_ptr), value :: model
      integer(c_int32_t), value :: index
    end function

    type(c_ptr) function output_name(model, index) bind(c, name="taper_output_name")
      import
      type(c_ptr), value :: model
      integer(c_int32_t), value :: index
    end function

    integer(c_int) function taper_run(model, inputs, input_count, outputs, output_count) bind(c)
      import
      type(c_ptr), value :: model
      type(taper_array), intent(in) :: inputs(*)
      type(taper_result), intent(inout) :: outputs(*)
      integer(c_int32_t), value :: input_count, output_count
    end function

    integer(c_int) function taper_grad(model, inputs, input_count, outputs, output_count, &
                                       gradients, seeds) bind(c)
      import
      type(c_ptr), value :: model
      type(taper_array), intent(in) :: inputs(*)
      type(taper_result), intent(inout) :: outputs(*), gradients(*)
      integer(c_int32_t), value :: input_count, output_count
      type(taper_array), intent(in), optional :: seeds(*)
    end function

    integer(c_int) function taper_set_num_threads(count) bind(c)
      import
      integer(c_int32_t), value :: count
    end function

    type(c_ptr) function last_error() bind(c, name="taper_last_error")
      import
    end function

    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  ! Trailing blanks are not part of the path.
  integer(c_int) function taper_load(path, model)
    character(*), intent(in) :: path
    type(c_ptr), intent(out) :: model
    taper_load = load(trim(path) // c_null_char, model)
  end function

  ! Names count from 1, and are empty out of range.
  function taper_input_name(model, index) result(name)
    type(c_ptr), intent(in) :: model
    integer, intent(in) :: index
    character(:), allocatable :: name
    name = string_at(input_name(model, int(index - 1, c_int32_t)))
  end function

  function taper_output_name(model, index) result(name)
    type(c_ptr), intent(in) :: model
    integer, intent(in) :: index
    character(:), allocatable :: name
    name = string_at(output_name(model, int(index - 1, c_int32_t)))
  end function

  function taper_last_error() result(message)
    character(:), allocatable :: message
    message = string_at(last_error())
  end function

  ! The array's memory as room for a result.
  type(taper_result) function taper_result_of(array)
    type(taper_array), intent(in) :: array
    taper_result_of = taper_result(array%data, array%dtype, product(array%sizes(:array%rank)))
  end function

  type(taper_array) function array_of_float32(x)
    real(c_float), pointer, contiguous, intent(in) :: x(..)
    array_of_float32 = array_at(c_loc(x), TAPER_FLOAT32, shape(x, c_int64_t))
  end function

  type(taper_array) function array_of_float64(x)
    real(c_double), pointer, contiguous, intent(in) :: x(..)
    array_of_float64 = array_at(c_loc(x), TAPER_FLOAT64, shape(x, c_int64_t))
  end function

  type(taper_array) function array_of_int32(x)
    integer(c_int32_t), pointer, contiguous, intent(in) :: x(..)
    array_of_int32 = array_at(c_loc(x), TAPER_INT32, shape(x, c_int64_t))
  end function

  type(taper_array) function array_of_int64(x)
    integer(c_int64_t), pointer, contiguous, intent(in) :: x(..)
    array_of_int64 = array_at(c_loc(x), TAPER_INT64, shape(x, c_int64_t))
  end function

  type(taper_array) function array_of_complex64(x)
    complex(c_float_complex), pointer, contiguous, intent(in) :: x(..)
    array_of_complex64 = array_at(c_loc(x), TAPER_COMPLEX64, shape(x, c_int64_t))
  end function

  type(taper_array) function array_of_complex128(x)
    complex(c_double_complex), pointer, contiguous, intent(in) :: x(..)
    array_of_complex128 = array_at(c_loc(x), TAPER_COMPLEX128, shape(x, c_int64_t))
  end function

  type(taper_array) function array_at(address, dtype, extents)
    type(c_ptr), intent(in) :: address
    integer(c_int32_t), intent(in) :: dtype
    integer(c_int64_t), intent(in) :: extents(:)
    array_at = taper_array(address, dtype, size(extents))
    array_at%sizes(:size(extents)) = extents(size(extents):1:-1)
  end function

  function string_at(address) result(string)
    type(c_ptr), intent(in) :: address
    character(:), allocatable :: string
    character(kind=c_char), pointer :: characters(:)
    string = ""
    if (.not. c_associated(address)) return
    call c_f_pointer(address, characters, [strlen(address)])
    string = transfer(characters, repeat(" ", size(characters)))
  end function

end module
