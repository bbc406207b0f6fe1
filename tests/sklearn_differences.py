"""scikit-learn's tests that fail on our classes, by the row of docs/migration.md that says why."""

_TESTS = {
    "Messages": """
        test_gpr_correct_error_message test_gpr_fit_error test_n_targets_error
        test_enet_coordinate_descent_raises_convergence test_enet_l1_ratio
        test_enet_nonfinite_params test_l1_ratio_non_elasticnet test_lassocv_alphas_validation
        test_linearsvc_parameters test_lr_penalty_l1ratio_incompatible test_max_iter
        test_multi_task_lasso_and_enet test_nan test_negative_sample_weights_mask_all_samples
        test_path_unknown_parameter test_penalty_none
        test_raises_value_error_if_sample_weights_greater_than_1d test_ridge_individual_penalties
        test_passing_params_without_enabling_metadata_routing
        test_ridgecv_alphas_validation test_sparse_enet_coordinate_descent test_svc_nonfinite_params
    """,
    "Retired features": """
        test_l1_ratio_None_deprecated test_logisticregression_warns_with_n_jobs
        test_logisticregressioncv_warns_with_use_legacy_attributes
        test_path_function_deprecated_n_alphas test_penalty_deprecated
        test_probability_raises_futurewarning test_regularization_limits_ridge_gcv
        test_svc_nusvc_probA_probB_deprecated test_lr_scoring_warns
    """,
    "Fewer refusals": """
        test_bad_input test_check_solver_option
        test_cv_estimators_reject_params_with_no_routing_enabled test_error_interior_point_future
        test_large_sparse_matrix test_lasso_alpha_warning test_liblinear_multiclass_raises
        test_liblinear_with_large_values test_raises_value_error_if_positive_and_sparse
        test_ridge_fit_intercept_sparse_error test_ridge_fit_intercept_sparse_sag
        test_ridge_positive_error_test test_sparse_precomputed
    """,
    "Solver options": """
        test_check_input_false test_elasticnet_precompute_incorrect_gram
        test_lassoCV_does_not_set_precompute test_liblinear_dual_random_state
        test_linalg_warning_with_newton_solver test_newton_cholesky_fallback_to_lbfgs
        test_overridden_gram_matrix
    """,
    "Iterations": """
        test_lbfgs_solver_error test_libsvm_convergence_warnings
        test_linear_svm_convergence_warnings test_n_iter test_ridge_regression test_timeout
        test_warm_start test_warm_start_convergence test_warm_start_multitask_lasso
        test_zero_max_iter
    """,
    "Last digits": """
        test_1d_multioutput_enet_and_multitask_enet_cv
        test_1d_multioutput_lasso_and_multitask_lasso_cv test_LogisticRegressionCV_on_folds
        test_lasso_dual_gap test_libsvm_parameters test_precomputed test_quantile_toy_example
        test_sparse_oneclasssvm test_sparse_realdata test_svc test_svc_iris
        test_scores_attribute_layout_elasticnet test_svc_ovr_tie_breaking test_unsorted_indices
    """,
    "Float64": "test_dtype_match test_dtype_match_cholesky test_enet_float_precision",
    "Input": "test_enet_copy_X_False_check_input_False test_inplace_data_preprocessing",
    "Negative weights": """
        test_negative_weight_equal_coeffs test_negative_weights_svc_leave_just_one_label
        test_negative_weights_svc_leave_two_labels
    """,
    "Private attributes": """
        test_gamma_scale test_logistic_cv_multinomial_score test_logreg_predict_proba_multinomial
        test_svc_raises_error_internal_representation test_tweak_params test_tweedie_link_argument
        test_tweedie_link_auto test_get_default_scorer
    """,
    "Linear intercept": """
        test_dense_liblinear_intercept_handling test_l1_min_c
        test_sparse_liblinear_intercept_handling
    """,
    "Crammer and Singer": "test_crammer_singer_binary test_linearsvc_crammer_singer",
    "Callable kernels": "test_custom_kernel_not_array_input test_svr_errors",
    "Linear kernel": "test_immutable_coef_property",
    "Infinite C": "test_svm_with_infinite_C",
    "Small nu": "test_n_iter_libsvm",
    "Undefined scores": "test_ridgecv_alphas_zero test_ridgecv_sample_weight",
    "Callbacks": """
        test_logistic_regression_callback_fitted_estimator test_logistic_regression_callback_support
        test_logistic_regression_callback_support_warning
    """,
    "One class": "test_model_pipeline_same_dense_and_sparse",
    "`LogisticRegressionCV`": "test_lr_cv_scores_differ_when_sample_weight_is_requested",
}
DIFFERENCES = {test: row for row, tests in _TESTS.items() for test in tests.split()}
