"""The multi-task lasso and elastic net: a group lasso of the targets stacked into one."""
