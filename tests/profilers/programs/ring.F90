! The same calls and marks as ring.c. Define F08 for mpi_f08, or HEADER for mpif.h.
#ifdef F08
#define HANDLE(kind) type(kind)
#define ERROR
#else
#define HANDLE(kind) integer
#define ERROR , error
#endif

program ring
  use, intrinsic :: iso_c_binding
  use mpiperf
#if defined(F08)
  use mpi_f08
#elif !defined(HEADER)
  use mpi
#endif
  implicit none
#ifdef HEADER
  include "mpif.h"
#endif
  interface
    subroutine usleep(microseconds) bind(c)
      integer, value :: microseconds
    end subroutine
  end interface
  integer :: rank, ranks, left, right, i, steps, error, counts(8), displs(8), bytes(8)
  double precision :: total = 0, tag, out(8) = 0, in(100)
  character(len=16) :: argument, padded = "wait"
  type(c_ptr) :: base
  HANDLE(MPI_Datatype) :: types(8)
  HANDLE(MPI_Request) :: requests(2)
  HANDLE(MPI_Message) :: message
  HANDLE(MPI_File) :: file
  HANDLE(MPI_Win) :: win
  HANDLE(MPI_Comm) :: world
#ifdef F08
  type(MPI_Status) :: status
#else
  integer :: status(MPI_STATUS_SIZE)
#endif

  call get_command_argument(1, argument)
  read (argument, *) steps
  call MPI_Init(error)
  world = MPI_COMM_WORLD
  call MPI_Comm_rank(world, rank, error)
  call MPI_Comm_size(world, ranks, error)
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)
  counts = 1
  displs = [(i, i = 0, 7)]
  bytes = 8 * displs
  types = MPI_REAL8

  call mpiperf_begin("set-up")
  call MPI_Win_allocate(8_MPI_ADDRESS_KIND, 8, MPI_INFO_NULL, world, base, win ERROR)
  call MPI_Win_fence(0, win ERROR)
  call MPI_Win_free(win ERROR)
  call MPI_File_open(world, "ring.dat", MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, file ERROR)
  call MPI_File_write_at(file, 16_MPI_OFFSET_KIND * rank, out, 2, MPI_REAL8, MPI_STATUS_IGNORE ERROR)
  call MPI_File_close(file ERROR)
  call mpiperf_end("set-up")

  do i = 1, steps
    call mpiperf_step()
    call mpiperf_begin("halo")
    call MPI_Isend(out, 3, MPI_REAL8, right, 0, world, requests(1) ERROR)
    call MPI_Isend(out, 4, MPI_REAL8, right, 1, world, requests(2) ERROR)
    call MPI_Recv(in, 100, MPI_REAL8, left, 0, world, MPI_STATUS_IGNORE ERROR)
    call MPI_Mprobe(left, 1, world, message, status ERROR)
    call MPI_Mrecv(in, 100, MPI_REAL8, message, status ERROR)
    call mpiperf_begin(padded)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE ERROR)
    call usleep(1000)
    call mpiperf_end("wait")
    call mpiperf_end("halo")

#ifdef F08
    tag = status%MPI_TAG
#else
    tag = status(MPI_TAG)
#endif
    call MPI_Allreduce(MPI_IN_PLACE, tag, 1, MPI_REAL8, MPI_SUM, world ERROR)
    total = total + tag
    call MPI_Alltoallv(out, counts, displs, MPI_REAL8, in, counts, displs, MPI_REAL8, world ERROR)
    call MPI_Alltoallw(out, counts, bytes, types, in, counts, bytes, types, world ERROR)
    call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 2, MPI_REAL8, world ERROR)
    call MPI_Ibcast(in, 5, MPI_REAL8, 0, world, requests(1) ERROR)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE ERROR)
  end do
  call mpiperf_end_steps()

  call MPI_Pcontrol(0)
  call MPI_Barrier(world ERROR)
  call MPI_Pcontrol(1)
  call MPI_Barrier(world ERROR)
#if defined(F08) && defined(LARGE_COUNTS)
  call MPI_Bcast(in, 6_MPI_COUNT_KIND, MPI_REAL8, 0, world)
#else
  call MPI_Bcast(in, 6, MPI_REAL8, 0, world ERROR)
#endif
  if (rank == 0) print "(a, i0)", "total ", nint(total)
  call MPI_Finalize(error)
end program
