"""The kernel that parses FASTA and FASTQ."""
