//! Cluster API MachineDeployments, MachineSets and MachinePools.
