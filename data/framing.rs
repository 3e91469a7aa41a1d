[Weights::new("generic", &[(Text,1.0,0.1)])]
