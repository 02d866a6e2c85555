"""What every other package uses: errors, options, progress, files, processes, the machine."""
