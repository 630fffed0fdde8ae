/* imbalance FACTOR ROUNDS: before each MPI_Alltoall, the last rank computes FACTOR times as long as the others. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 5000000, DOUBLES = 1024 };

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: imbalance FACTOR ROUNDS\n", stderr);
        return 2;
    }
    int factor = atoi(argv[1]), rounds = atoi(argv[2]), rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    long steps = (long)STEPS * (rank == size - 1 ? factor : 1);
    double *sent = calloc(DOUBLES * size, sizeof(double));
    double *received = calloc(DOUBLES * size, sizeof(double));
    double value = 1;
    for (int round = 0; round < rounds; round++) {
        for (long step = 0; step < steps; step++)
            value = value * 0.999999 + 1e-6 * (step & 3);
        sent[0] = value; /* so that the compiler keeps the loop */
        MPI_Alltoall(sent, DOUBLES, MPI_DOUBLE, received, DOUBLES, MPI_DOUBLE, MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
