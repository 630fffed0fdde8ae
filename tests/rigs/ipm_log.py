"""Simulated XML logs in the layout of IPM 2."""


def write_log(path, mpi_seconds, wall=20.0, call="MPI_Alltoall", size=65536, command="./simulated", extra=""):
    """One rank for each of `mpi_seconds`, all of it in one call. `extra` goes into each rank's region."""
    with open(path, "w") as file:
        file.write('<?xml version="1.0" encoding="iso-8859-1"?>\n<ipm_job_profile>\n')
        for rank, seconds in enumerate(mpi_seconds):
            file.write(
                f'<task ipm_version="2.0.6" mpi_rank="{rank}" mpi_size="{len(mpi_seconds)}" >\n'
                f'<host mach_name="x86_64" >sim{rank // 64:03}</host>\n'
                f'<perf wtime="{wall:e}" utime="{wall - 1:e}" stime="1.0e+00" mtime="{seconds:e}" '
                'gflop="1.5e+00" gbyte="2.5e-01" ></perf>\n'
                f"<cmdline >{command} </cmdline>\n"
                '<regions n="1" >\n<region label="ipm_noregion" >\n'
                f'<func name="{call}" count="10" bytes="{size * 10:e}" > {seconds:e} </func>\n'
                f"{extra}</region>\n</regions>\n"
                f'<hash nkey="1" >\n<hent call="{call}" bytes="{size}" count="10" >{seconds:e} 0 0</hent>\n'
                "</hash>\n</task>\n"
            )
        file.write("</ipm_job_profile>\n")
    return path
