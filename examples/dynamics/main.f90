! Molecular dynamics on a potential from PyTorch. The forces are its gradient, so the total energy
! stays constant up to the integrator's error. Units are those of Lennard-Jones.
program dynamics
  use, intrinsic :: iso_c_binding, only: c_double, c_int, c_loc, c_ptr
  use, intrinsic :: iso_fortran_env, only: error_unit
  use taper
  implicit none

  integer, parameter :: side = 4, atoms = side**3, reports = 20
  real(c_double), parameter :: duration = 10, spacing = 1.1_c_double

  ! Taper reads and writes these three in place.
  real(c_double), target :: positions(3, atoms), gradient(3, atoms), potential
  real(c_double) :: velocities(3, atoms), time_step, kinetic
  type(c_ptr) :: model
  character(4096) :: path
  integer :: steps_per_report, report, step

  call read_arguments()
  call check(taper_load(path, model))
  call place_on_lattice()
  velocities = 0
  call evaluate()

  time_step = duration / (reports * steps_per_report)
  print "(a6, 3a18)", "time", "potential", "kinetic", "total"
  do report = 0, reports
    if (report > 0) then
      do step = 1, steps_per_report
        call advance()
      end do
    end if
    kinetic = sum(velocities**2) / 2
    print "(f6.1, 3f18.10)", report * duration / reports, potential, kinetic, potential + kinetic
  end do
  call taper_free(model)

contains

  ! Velocity Verlet, for atoms of unit mass.
  subroutine advance()
    velocities = velocities - gradient * time_step / 2
    positions = positions + velocities * time_step
    call evaluate()
    velocities = velocities - gradient * time_step / 2
  end subroutine

  subroutine evaluate()
    type(taper_result) :: outputs(1), gradients(1)
    outputs = taper_result(c_loc(potential), TAPER_FLOAT64, capacity=1)
    gradients = taper_result_of(taper_array_of(gradient))
    call check(taper_grad(model, [taper_array_of(positions)], 1, outputs, 1, gradients))
  end subroutine

  ! A simple cubic lattice is unstable, so a slightly crooked one collapses and heats up.
  subroutine place_on_lattice()
    integer :: atom, site(3)
    do atom = 0, atoms - 1
      site = mod(atom / [1, side, side**2], side)
      positions(:, atom + 1) = spacing * site + sin(real(atom * [1, 2, 3], c_double)) / 50
    end do
  end subroutine

  subroutine read_arguments()
    character(32) :: text
    integer :: steps, status
    text = "4000"
    if (command_argument_count() == 2) call get_command_argument(2, text)
    steps = 0
    read (text, *, iostat=status) steps
    if (all(command_argument_count() /= [1, 2]) .or. status /= 0 .or. steps < reports) then
      write (error_unit, "(a, i0)") "usage: dynamics POTENTIAL.pt2 [STEPS], with STEPS >= ", reports
      stop 2, quiet=.true.
    end if
    call get_command_argument(1, path)
    steps_per_report = steps / reports
  end subroutine

  subroutine check(status)
    integer(c_int), intent(in) :: status
    if (status == TAPER_OK) return
    write (error_unit, "(2a)") "dynamics: ", taper_last_error()
    stop 1, quiet=.true.
  end subroutine

end program
