! mpiperf's step and region marks, for Fortran.
!
!     use mpiperf
!     do i = 1, steps
!       call mpiperf_step()
!       call mpiperf_begin("halo");  call exchange();  call mpiperf_end("halo")
!     end do
!     call mpiperf_end_steps()
!
! Compile this file before your own; it may be copied into your sources. There is no library to
! link (before glibc 2.34, add -ldl). Outside mpiperf the marks do nothing.
module mpiperf
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none
  private
  public :: mpiperf_step, mpiperf_end_steps, mpiperf_begin, mpiperf_end

  abstract interface
    subroutine marker_interface(mark, name, length) bind(c)
      import :: c_char, c_int, c_size_t
      integer(c_int), value :: mark
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: length
    end subroutine
  end interface

  interface
    type(c_ptr) function getenv_c(name) bind(c, name="getenv")
      import :: c_char, c_ptr
      character(kind=c_char), intent(in) :: name(*)
    end function
    type(c_ptr) function dlopen(path, mode) bind(c, name="dlopen")
      import :: c_int, c_ptr
      type(c_ptr), value :: path
      integer(c_int), value :: mode
    end function
    type(c_funptr) function dlsym(library, name) bind(c, name="dlsym")
      import :: c_char, c_funptr, c_ptr
      type(c_ptr), value :: library
      character(kind=c_char), intent(in) :: name(*)
    end function
  end interface

  integer(c_int), parameter :: rtld_now = 2

  ! Threads that race to connect all store the same values, in this order.
  type(c_funptr), volatile, save :: address = c_null_funptr
  logical, volatile, save :: connected = .false.

contains

  ! Begin a step, and end the one before. All ranks must step alike.
  recursive subroutine mpiperf_step()
    call send(0_c_int, "")
  end subroutine

  ! End the last step. All ranks call it after the loop, however they have left that.
  recursive subroutine mpiperf_end_steps()
    call send(1_c_int, "")
  end subroutine

  ! Time a kernel. Regions nest, and must end in the reverse order of their beginning.
  recursive subroutine mpiperf_begin(name)
    character(len=*), intent(in) :: name
    call send(2_c_int, name)
  end subroutine

  recursive subroutine mpiperf_end(name)
    character(len=*), intent(in) :: name
    call send(3_c_int, name)
  end subroutine

  recursive subroutine send(mark, name)
    integer(c_int), intent(in) :: mark
    character(len=*), intent(in) :: name
    procedure(marker_interface), pointer :: marker
    type(c_funptr) :: found
    if (.not. connected) call connect()
    found = address
    if (.not. c_associated(found)) return
    call c_f_procpointer(found, marker)
    call marker(mark, name, len_trim(name, kind=c_size_t))
  end subroutine

  recursive subroutine connect()
    type(c_ptr) :: path, library
    path = getenv_c("MPIPERF_MARKS" // c_null_char)
    if (c_associated(path)) then
      library = dlopen(path, rtld_now)
      if (c_associated(library)) then
        address = dlsym(library, "mpiperf_mark_1" // c_null_char)
      else if (c_associated(getenv_c("MPIPERF_RECORD" // c_null_char))) then
        write (error_unit, "(a)") "mpiperf: cannot load the library that MPIPERF_MARKS names"
      end if
    end if
    connected = .true.
  end subroutine

end module mpiperf
